add_executable(fuzz_seeds EXCLUDE_FROM_ALL seeds.cpp)
target_link_libraries(fuzz_seeds PRIVATE opscope_hooks)

foreach(target reader importers)
  if(OPSCOPE_FUZZ)
    add_executable(fuzz_${target} ${target}.cpp)
    target_link_options(fuzz_${target} PRIVATE -fsanitize=fuzzer)
  else()
    # A fuzz target cannot be linked without libFuzzer, but clang-tidy should still check its source.
    add_library(fuzz_${target} OBJECT EXCLUDE_FROM_ALL ${target}.cpp)
  endif()
  target_link_libraries(fuzz_${target} PRIVATE opscope_exporters opscope_importers)
endforeach()

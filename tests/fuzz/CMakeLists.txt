add_executable(fuzz_seeds EXCLUDE_FROM_ALL seeds.cpp)
target_link_libraries(fuzz_seeds PRIVATE opscope_recording)

if(OPSCOPE_FUZZ)
  add_executable(fuzz_reader reader.cpp)
  target_link_options(fuzz_reader PRIVATE -fsanitize=fuzzer)
else()
  # Without libFuzzer it cannot be linked, but clang-tidy should still see it.
  add_library(fuzz_reader OBJECT EXCLUDE_FROM_ALL reader.cpp)
endif()
target_link_libraries(fuzz_reader PRIVATE opscope_exporters)

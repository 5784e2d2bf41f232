# find_package(opscope) gives two targets:
#   opscope::opscope  The profiler. If you also call find_package(Torch), the operator hook is built into your program,
#                     which then needs no compiler when it runs. Otherwise the hook is compiled at first use.
#   opscope::core     The library alone.
if(TARGET opscope::opscope)
  return()
endif()
get_filename_component(_opscope_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(opscope::core SHARED IMPORTED)
set_target_properties(opscope::core PROPERTIES
  IMPORTED_LOCATION "${_opscope_prefix}/lib/libopscope.so"
  IMPORTED_SONAME libopscope.so
  INTERFACE_INCLUDE_DIRECTORIES "${_opscope_prefix}/include")

add_library(opscope::opscope INTERFACE IMPORTED)
target_link_libraries(opscope::opscope INTERFACE opscope::core)

# This runs at the end of the caller's CMakeLists.txt, so that Torch may be found before or after opscope.
function(_opscope_add_hook)
  if(NOT TARGET torch)
    return()
  endif()
  if(NOT TARGET opscope_torch_hook)
    get_target_property(library opscope::core IMPORTED_LOCATION)
    get_filename_component(folder "${library}" DIRECTORY)
    file(GLOB sources "${folder}/../share/opscope/torch/*.cpp")
    add_library(opscope_torch_hook STATIC EXCLUDE_FROM_ALL ${sources})
    set_target_properties(opscope_torch_hook PROPERTIES
      POSITION_INDEPENDENT_CODE ON UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
    target_compile_features(opscope_torch_hook PRIVATE cxx_std_17)
    target_compile_options(opscope_torch_hook PRIVATE -O2)
    target_link_libraries(opscope_torch_hook PRIVATE torch)
  endif()
  target_link_libraries(opscope::opscope INTERFACE opscope_torch_hook)
  target_link_options(opscope::opscope INTERFACE LINKER:--undefined=opscope_torch_hook LINKER:-z,nodelete)
  # pip's torch finds its own NCCL when it runs. The linker may instead see an older one on the system, or none.
  target_link_options(opscope::opscope INTERFACE LINKER:--allow-shlib-undefined)
endfunction()

if(CMAKE_VERSION VERSION_LESS 3.19)
  _opscope_add_hook()
else()
  cmake_language(DEFER CALL _opscope_add_hook)
endif()
unset(_opscope_prefix)

# ThreadSanitizer's fixed memory map clashes with the address randomisation of newer kernels.
set(launcher "")
if(OPSCOPE_SANITIZE)
  execute_process(COMMAND setarch -R true RESULT_VARIABLE refused OUTPUT_QUIET ERROR_QUIET)
  if(NOT refused)
    set(launcher setarch -R)
  endif()
endif()

# The definitions are the conditions in main.cpp's list of expected skips.
set(is_sanitized false)
if(OPSCOPE_SANITIZE)
  set(is_sanitized true)
endif()
set(has_triton false)
if(EXISTS ${torch_root}/../triton)
  set(has_triton true)
endif()
add_library(test_main OBJECT support/main.cpp)
target_link_libraries(test_main PUBLIC opscope_flags opscope_dep_gtest)
target_compile_options(test_main PRIVATE -O0)
target_compile_definitions(test_main PUBLIC OPSCOPE_IS_SANITIZED=${is_sanitized} OPSCOPE_HAS_TRITON=${has_triton})

# run_in_shards(PROGRAM NAME VARIABLES...) has ctest run a GoogleTest program in four shards.
function(run_in_shards program name)
  foreach(shard RANGE 3)
    add_test(NAME ${name}_${shard} COMMAND ${launcher} $<TARGET_FILE:${program}>)
    # malloc counts the freed blocks in its thread caches as in use, which would blur the checks for leaks.
    set_property(TEST ${name}_${shard} PROPERTY ENVIRONMENT
      GTEST_TOTAL_SHARDS=4 GTEST_SHARD_INDEX=${shard} GLIBC_TUNABLES=glibc.malloc.tcache_count=0 ${ARGN})
  endforeach()
endfunction()

# opscope_test(NAME SOURCES... USES targets...) makes a GoogleTest program.
function(opscope_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" USES)
  add_executable(${name} ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE test_main ${arg_USES})
  target_compile_options(${name} PRIVATE -O0)  # Only the code under test needs optimising.
endfunction()

file(GLOB unit_sources CONFIGURE_DEPENDS */*_test.cpp)
list(FILTER unit_sources EXCLUDE REGEX "libtorch_test[.]cpp$")
# ThreadSanitizer has nothing to find in the readers and writers of other formats, which run on one thread.
if(OPSCOPE_SANITIZE STREQUAL "thread")
  list(FILTER unit_sources EXCLUDE REGEX "/tests/(exporters|importers)/[^/]*$")
endif()
opscope_test(unit_tests ${unit_sources} USES opscope_exporters opscope_hooks opscope_importers opscope_options)
run_in_shards(unit_tests unit_tests)

# The operator hook is linked in, as find_package(opscope) does it, so that the sanitizers cover the hook too.
file(GLOB libtorch_sources CONFIGURE_DEPENDS */*libtorch_test.cpp ${PROJECT_SOURCE_DIR}/hooks/torch/*.cpp)
opscope_test(libtorch_tests ${libtorch_sources} USES opscope_shared opscope_libtorch)
foreach(hook direct callback)
  run_in_shards(libtorch_tests libtorch_tests_${hook} OPSCOPE_HOOK=${hook})
endforeach()

# The fuzz targets and the stand-ins for hardware have folders of their own.
file(GLOB stand_ins CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list_file ${stand_ins})
  cmake_path(GET list_file PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

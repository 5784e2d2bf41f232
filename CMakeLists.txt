cmake_minimum_required(VERSION 3.24)

file(STRINGS pyproject.toml version_line REGEX "^version =")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(opscope VERSION ${version} LANGUAGES C CXX)

option(OPSCOPE_TESTS "Build the tests and benchmarks, which need LibTorch" OFF)
option(OPSCOPE_FUZZ "Build the fuzz target, which needs Clang; the fuzz preset sets the flags" OFF)
option(OPSCOPE_FAST_LINKER "Link with mold, lld or gold, if one is installed" OFF)
option(OPSCOPE_WERROR "Treat warnings as errors" OFF)
set(OPSCOPE_SANITIZE "" CACHE STRING "The value for -fsanitize=")

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "opscope runs on Linux only")
endif()
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

# -O2 compiles faster than -O3, and everyone who installs opscope waits for this build.
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
# The build folder has the layout of an installation, so the command finds the library in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(cmake/Dependencies.cmake)
include(cmake/Flags.cmake)

# Each target is compiled as one file, because parsing the same headers for every file would take most of the build.
# The dev preset turns this off.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

foreach(folder base recording hooks trace importers analysis exporters plugin cli)
  add_subdirectory(${folder})
endforeach()
if(OPSCOPE_SANITIZE AND NOT OPSCOPE_FUZZ)
  # The tests of these libraries are short, and optimising them with a sanitizer would take minutes.
  foreach(target importers analysis exporters)
    target_compile_options(opscope_${target} PRIVATE -O0 -g0)
  endforeach()
  # These run only when a profile starts, stops or is asked for something. -g1 stays, for the reports' line numbers.
  foreach(target options shared)
    target_compile_options(opscope_${target} PRIVATE -O0)
  endforeach()
endif()
include(cmake/Install.cmake)

if(OPSCOPE_TESTS)
  enable_testing()
  include(cmake/LibTorch.cmake)
  add_subdirectory(tests)
  add_subdirectory(benchmarks)
  add_subdirectory(examples)
elseif(OPSCOPE_FUZZ)
  add_subdirectory(tests/fuzz)
endif()

# Third-party libraries. Each becomes a header-only or static target opscope_dep_NAME, from the first source that works:
#   1. an installed package;
#   2. on Debian and Ubuntu, the distribution's package, unpacked into the cache (which needs no root);
#   3. the upstream release, pinned by hash.
include(FetchContent)
find_package(Threads REQUIRED)

if(DEFINED ENV{XDG_CACHE_HOME})
  set(default_downloads $ENV{XDG_CACHE_HOME}/opscope-dev/packages)
elseif(DEFINED ENV{HOME})
  set(default_downloads $ENV{HOME}/.cache/opscope-dev/packages)
else()
  set(default_downloads ${PROJECT_BINARY_DIR}/packages)
endif()
set(OPSCOPE_DOWNLOADS ${default_downloads} CACHE PATH "Where downloaded packages are kept")
option(OPSCOPE_UPSTREAM_DEPENDENCIES "Build the pinned upstream releases, whatever is installed" OFF)

# Downloads a Debian package and unpacks it into the cache. Sets `result` to the package's usr folder, which exists only
# if both steps worked.
function(opscope_unpack_package package result)
  cmake_host_system_information(RESULT system QUERY DISTRIB_ID DISTRIB_VERSION_ID)
  string(MAKE_C_IDENTIFIER "${system}-${CMAKE_SYSTEM_PROCESSOR}" system)
  set(folder ${OPSCOPE_DOWNLOADS}/${system})
  set(${result} ${folder}/${package}/usr PARENT_SCOPE)
  find_program(OPSCOPE_APT apt-get)
  if(NOT OPSCOPE_APT)
    return()
  endif()
  set(work ${folder}/apt)
  file(LOCK ${folder} DIRECTORY GUARD FUNCTION)
  if(EXISTS ${folder}/${package})
    return()
  endif()

  message(STATUS "Fetching ${package} into ${folder}")
  file(REMOVE_RECURSE ${work}/download)
  file(MAKE_DIRECTORY ${work}/lists/partial ${work}/cache ${work}/download)
  set(apt ${OPSCOPE_APT} -qq -o Dir::State::lists=${work}/lists -o Dir::Cache=${work}/cache)
  get_property(updated GLOBAL PROPERTY opscope_lists_updated)
  if(NOT updated)
    execute_process(COMMAND ${apt} update OUTPUT_QUIET ERROR_QUIET)
    set_property(GLOBAL PROPERTY opscope_lists_updated ON)
  endif()
  execute_process(COMMAND ${apt} download ${package} WORKING_DIRECTORY ${work}/download OUTPUT_QUIET ERROR_QUIET)
  file(GLOB archive ${work}/download/*.deb)
  if(archive)
    execute_process(COMMAND dpkg-deb --extract ${archive} ${work}/download/tree RESULT_VARIABLE failed)
    if(NOT failed)
      file(RENAME ${work}/download/tree ${folder}/${package})
    endif()
  endif()
endfunction()

# Defines the target opscope_dep_NAME. HEADER and ARCHIVE are the files to look for in an installed copy, and PACKAGE is
# Debian's name for it. INCLUDE, SOURCES and DEFINES say how to build the release at URL, unless
# TARGETS names what its own CMake files build.
function(opscope_dependency name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "HEADER;ARCHIVE;PACKAGE;URL;SHA256" "INCLUDE;SOURCES;DEFINES;TARGETS")
  set(target opscope_dep_${name})
  set(prefix "")
  foreach(source installed unpacked)
    if(OPSCOPE_UPSTREAM_DEPENDENCIES)
      break()
    elseif(source STREQUAL "unpacked")
      opscope_unpack_package(${arg_PACKAGE} prefix)
    endif()
    unset(include)
    unset(archive)
    find_path(include ${arg_HEADER} HINTS ${prefix}/include NO_CACHE)
    if(arg_ARCHIVE)
      find_library(archive ${arg_ARCHIVE} HINTS ${prefix}/lib/${CMAKE_LIBRARY_ARCHITECTURE} NO_CACHE)
    endif()
    if(include AND (archive OR NOT arg_ARCHIVE))
      add_library(${target} INTERFACE)
      target_include_directories(${target} SYSTEM INTERFACE ${include})
      target_link_libraries(${target} INTERFACE ${archive})
      return()
    endif()
  endforeach()

  message(STATUS "Fetching ${arg_URL}. Without a network, install ${arg_PACKAGE} or your distribution's equivalent.")
  FetchContent_Declare(${name} URL ${arg_URL} URL_HASH SHA256=${arg_SHA256} SOURCE_SUBDIR not-its-own-build)
  FetchContent_MakeAvailable(${name})
  if(arg_TARGETS)
    set(CMAKE_POLICY_VERSION_MINIMUM 3.5)
    set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
    add_subdirectory(${${name}_SOURCE_DIR} ${${name}_BINARY_DIR} EXCLUDE_FROM_ALL)
    add_library(${target} INTERFACE)
    target_include_directories(${target} SYSTEM INTERFACE ${${name}_SOURCE_DIR}/include ${${name}_BINARY_DIR}/include)
    target_link_libraries(${target} INTERFACE ${arg_TARGETS})
    return()
  endif()
  list(TRANSFORM arg_INCLUDE PREPEND ${${name}_SOURCE_DIR}/)
  if(arg_SOURCES)
    list(TRANSFORM arg_SOURCES PREPEND ${${name}_SOURCE_DIR}/)
    file(GLOB sources ${arg_SOURCES})
    add_library(${target} STATIC ${sources})
    target_compile_definitions(${target} PRIVATE ${arg_DEFINES})
    target_include_directories(${target} SYSTEM PUBLIC ${arg_INCLUDE})
  else()
    add_library(${target} INTERFACE)
    target_include_directories(${target} SYSTEM INTERFACE ${arg_INCLUDE})
  endif()
endfunction()

opscope_dependency(fmt_headers HEADER fmt/format.h PACKAGE libfmt-dev INCLUDE include
  URL https://github.com/fmtlib/fmt/releases/download/10.2.1/fmt-10.2.1.zip
  SHA256 312151a2d13c8327f5c9c586ac6cf7cddc1658e8f53edae0ec56509c8fa516c9)

# fmt.cpp names internal templates of fmt 9 and 10. Any other version is used header-only, which builds more slowly.
get_target_property(fmt_folder opscope_dep_fmt_headers INTERFACE_INCLUDE_DIRECTORIES)
if(EXISTS ${fmt_folder}/fmt/core.h)
  file(STRINGS ${fmt_folder}/fmt/core.h is_fmt_9_or_10 REGEX "^#define FMT_VERSION (9|10)[0-9][0-9][0-9][0-9]$")
endif()
if(is_fmt_9_or_10)
  add_library(opscope_dep_fmt STATIC ${CMAKE_CURRENT_LIST_DIR}/fmt.cpp)
  target_link_libraries(opscope_dep_fmt PUBLIC opscope_dep_fmt_headers PRIVATE opscope_flags)
  set_target_properties(opscope_dep_fmt PROPERTIES EXPORT_COMPILE_COMMANDS OFF)  # It is not for clang-tidy.
else()
  add_library(opscope_dep_fmt INTERFACE)
  target_link_libraries(opscope_dep_fmt INTERFACE opscope_dep_fmt_headers)
  target_compile_definitions(opscope_dep_fmt INTERFACE FMT_HEADER_ONLY)
endif()

opscope_dependency(cli11 HEADER CLI/CLI.hpp PACKAGE libcli11-dev INCLUDE include
  URL https://github.com/CLIUtils/CLI11/archive/refs/tags/v2.4.2.tar.gz
  SHA256 f2d893a65c3b1324c50d4e682c0cdc021dd0477ae2c048544f39eed6654b699a)

opscope_dependency(zstd HEADER zstd.h ARCHIVE libzstd.a PACKAGE libzstd-dev INCLUDE lib
  SOURCES lib/common/*.c lib/compress/*.c lib/decompress/*.c DEFINES ZSTD_DISABLE_ASM
  URL https://github.com/facebook/zstd/releases/download/v1.5.7/zstd-1.5.7.tar.gz
  SHA256 eb33e51f49a15e023950cd7825ca74a4a2b43db8354825ac24fc1b7ee09e6fa3)

opscope_dependency(zlib HEADER zlib.h ARCHIVE libz.a PACKAGE zlib1g-dev INCLUDE .
  SOURCES adler32.c crc32.c deflate.c inf*.c trees.c zutil.c
  URL https://github.com/madler/zlib/releases/download/v1.3.1/zlib-1.3.1.tar.gz
  SHA256 9a93b2b7dfdac77ceba5a558a580e74667dd6fede4585b91eefb60f03b72df23)

opscope_dependency(protozero HEADER protozero/pbf_reader.hpp PACKAGE libprotozero-dev INCLUDE include
  URL https://github.com/mapbox/protozero/archive/refs/tags/v1.7.1.tar.gz
  SHA256 27e0017d5b3ba06d646a3ec6391d5ccc8500db821be480aefd2e4ddc3de5ff99)

# The HTTP server of `opscope view` and `opscope metrics`. Only the command links it.
set(EVENT__LIBRARY_TYPE STATIC CACHE STRING "")
foreach(part OPENSSL BENCHMARK TESTS REGRESS SAMPLES)
  set(EVENT__DISABLE_${part} ON)
endforeach()
opscope_dependency(libevent HEADER event2/http.h ARCHIVE libevent.a PACKAGE libevent-dev TARGETS event_static
  URL https://github.com/libevent/libevent/releases/download/release-2.1.12-stable/libevent-2.1.12-stable.tar.gz
  SHA256 92e6de1be9ec176428fd2367677e61ceffc2ee1cb119035037a27d346b0403bb)

if(OPSCOPE_TESTS)
  opscope_dependency(gtest HEADER gtest/gtest.h ARCHIVE libgtest.a PACKAGE libgtest-dev
    INCLUDE googletest/include googletest SOURCES googletest/src/gtest-all.cc
    URL https://github.com/google/googletest/archive/refs/tags/v1.14.0.tar.gz
    SHA256 8ad598c73ad796e0d8280b082cebd82a630d73e73cd3c70057938a6501bba5d7)
endif()

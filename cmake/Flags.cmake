# How opscope's own code is compiled and linked.
include(CheckCXXCompilerFlag)
include(CheckLinkerFlag)

add_library(opscope_flags INTERFACE)
target_include_directories(opscope_flags INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(opscope_flags INTERFACE OPSCOPE_VERSION="${PROJECT_VERSION}")
target_compile_options(opscope_flags INTERFACE
  -Wall -Wextra -Wpedantic -Wshadow -Wconversion $<$<BOOL:${OPSCOPE_WERROR}>:-Werror>
  # GCC 12 warns falsely inside std::string: https://gcc.gnu.org/bugzilla/show_bug.cgi?id=105329
  $<$<AND:$<CXX_COMPILER_ID:GNU>,$<VERSION_LESS:$<CXX_COMPILER_VERSION>,13>>:-Wno-restrict>
  # In a unity build GCC treats source files as headers, and warns about their anonymous namespaces.
  $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>
  -fno-plt -fopenmp-simd -ffunction-sections -fdata-sections)
target_link_options(opscope_flags INTERFACE LINKER:--gc-sections)

# The default linker would take a large part of the time that one changed file takes to rebuild.
if(OPSCOPE_FAST_LINKER)
  foreach(linker mold lld gold)
    check_linker_flag(CXX -fuse-ld=${linker} OPSCOPE_HAS_${linker})
    if(OPSCOPE_HAS_${linker})
      target_link_options(opscope_flags INTERFACE -fuse-ld=${linker})
      break()
    endif()
  endforeach()
endif()

# TLS descriptors reach thread-local data almost as fast as static TLS does. Unlike static TLS, they cannot make dlopen
# fail.
check_cxx_compiler_flag(-mtls-dialect=gnu2 OPSCOPE_HAS_TLS_DESCRIPTORS)
if(OPSCOPE_HAS_TLS_DESCRIPTORS)
  target_compile_options(opscope_flags INTERFACE -mtls-dialect=gnu2)
endif()

# Links the C++ runtime statically. Otherwise, preloading the library could force an older libstdc++ on the job.
add_library(opscope_own_runtime INTERFACE)
if(OPSCOPE_SANITIZE)
  target_compile_options(opscope_flags INTERFACE
    -fsanitize=${OPSCOPE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  target_link_options(opscope_flags INTERFACE -fsanitize=${OPSCOPE_SANITIZE})
else()
  check_linker_flag(CXX -static-libstdc++ OPSCOPE_HAS_STATIC_RUNTIME)
  if(OPSCOPE_HAS_STATIC_RUNTIME)
    target_link_options(opscope_own_runtime INTERFACE -static-libstdc++)
  endif()
endif()

# opscope_library(NAME [SOURCES...] USES targets...) makes the static library opscope_NAME, by default from every
# source in its folder and the folders below.
function(opscope_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" USES)
  set(sources ${arg_UNPARSED_ARGUMENTS})
  if(NOT sources)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  endif()
  add_library(opscope_${name} STATIC ${sources})
  target_link_libraries(opscope_${name} PUBLIC opscope_flags ${arg_USES})
endfunction()

# opscope_embed(TARGET SOURCE FILES...) compiles text files into TARGET. It generates SOURCE from SOURCE.in, replacing
# @embedded_files@ with the name and text of each file.
function(opscope_embed target source)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  set(embedded_files "")
  foreach(path ${ARGN})
    cmake_path(GET path FILENAME name)
    file(READ ${path} text)
    string(APPEND embedded_files "{\"${name}\", R\"opscope(${text})opscope\"},\n")
  endforeach()
  configure_file(${source}.in ${source} @ONLY)
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${source})
endfunction()

# main.cpp is compiled without optimisation, because optimising CLI11's templates would triple its build time. It must
# be linked last: the linker keeps the first copy of each inline function, and main.cpp's copies are slow.
opscope_library(arguments main.cpp USES opscope_dep_cli11 opscope_dep_fmt)
target_compile_options(opscope_arguments PRIVATE -O0)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(REMOVE_ITEM sources main.cpp)
add_executable(opscope_cli ${sources})
set_target_properties(opscope_cli PROPERTIES OUTPUT_NAME opscope)
target_link_libraries(opscope_cli PRIVATE opscope_options opscope_exporters opscope_analysis opscope_importers
  opscope_trace opscope_recording opscope_base opscope_dep_fmt opscope_dep_libevent opscope_arguments opscope_own_runtime)

# The helper programs and the preloaded library of `opscope run` are plain C, and need only the C library.
add_library(opscope_loadable STATIC run/preload/loadable.c)
add_library(opscope_preload MODULE run/preload/exec.c run/preload/kill.c run/preload/wait.c)
add_executable(opscope_witness run/programs/witness.c)
add_executable(opscope_launcher run/programs/launcher.c)
set_target_properties(opscope_witness PROPERTIES
  OUTPUT_NAME signal-witness RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
foreach(target opscope_loadable opscope_preload opscope_witness opscope_launcher)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_definitions(${target} PRIVATE _GNU_SOURCE)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -Wconversion $<$<BOOL:${OPSCOPE_WERROR}>:-Werror>)
  add_dependencies(opscope_cli ${target})
endforeach()
target_link_libraries(opscope_preload PRIVATE opscope_loadable ${CMAKE_DL_LIBS})
target_link_libraries(opscope_cli PRIVATE opscope_loadable)

# The code that the command links too. It checks options and sends requests to a running profiler, but cannot record.
file(GLOB shared_with_command CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} options/*.cpp)
list(APPEND shared_with_command control/client.cpp control/run_list.cpp)
opscope_library(options ${shared_with_command} USES opscope_recording)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(REMOVE_ITEM sources ${shared_with_command})
add_library(opscope_shared SHARED ${sources})
set_target_properties(opscope_shared PROPERTIES
  OUTPUT_NAME opscope LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/c_api/exports.map)
target_include_directories(opscope_shared PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(opscope_shared PRIVATE
  opscope_options opscope_hooks opscope_exporters opscope_importers opscope_own_runtime)
# With nodelete the library is never unloaded, because LibTorch's threads keep pointers into it.
target_link_options(opscope_shared PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/c_api/exports.map LINKER:--exclude-libs,ALL LINKER:-z,nodelete)

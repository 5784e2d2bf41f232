# The part that the command shares: it can check options and ask a profiler, and cannot record.
opscope_library(options control.cpp options.cpp output_path.cpp selection.cpp values.cpp USES opscope_recording)

add_library(opscope_shared SHARED
  c_reading.cpp c_recording.cpp control_server.cpp doctor.cpp heritage.cpp profiler.cpp session.cpp snapshots.cpp
  steps.cpp watchdog.cpp)
set_target_properties(opscope_shared PROPERTIES
  OUTPUT_NAME opscope LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_include_directories(opscope_shared PUBLIC include)
target_link_libraries(opscope_shared PRIVATE opscope_options opscope_hooks opscope_exporters opscope_own_runtime)
# Never unloaded, because LibTorch's threads keep pointers into it.
target_link_options(opscope_shared PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--exclude-libs,ALL LINKER:-z,nodelete)

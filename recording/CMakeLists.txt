opscope_library(recording
  absorb.cpp block.cpp chunk_codec.cpp chunk_pool.cpp chunk_writer.cpp clock.cpp drain.cpp failure.cpp file.cpp
  file_state.cpp file_writer.cpp gate.cpp live_file.cpp name_table.cpp reader.cpp recorder.cpp side_file.cpp
  span_writer.cpp stats_folder.cpp stats_table.cpp store.cpp thread_names.cpp
  USES opscope_dep_fmt opscope_dep_zstd opscope_dep_zlib Threads::Threads)
# Clang warns when it cannot vectorise the codec's loops, as under a sanitizer. They are correct either way.
target_compile_options(opscope_recording PRIVATE $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)

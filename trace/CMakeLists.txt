opscope_library(trace
  detached_spans.cpp recording_source.cpp thread_replay.cpp timebase.cpp trace.cpp
  USES opscope_recording)

opscope_library(trace
  clip.cpp detached_spans.cpp recording_source.cpp stats_replay.cpp thread_replay.cpp timebase.cpp timeline_replay.cpp
  trace.cpp
  USES opscope_recording)

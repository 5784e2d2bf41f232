// The state that is shared by all parts of one read of a recording.
#pragma once

#include "base/excess.hpp"
#include "recording/read/reader.hpp"
#include "trace/clocks/timebase.hpp"
#include "trace/model/events.hpp"
#include "trace/replay/detached_spans.hpp"
#include "trace/replay/details/python_records.hpp"
#include "trace/replay/details/shape_records.hpp"
#include "trace/replay/recorded_names.hpp"

namespace opscope::trace {

// Spans whose begins are missing between the chunks that were read.
struct Missing {
  uint64_t spans = 0;
  uint64_t recovered = 0;  // Those that were still open when a later chunk started, which lists them again.
};

struct Replay {
  const recording::Contents& contents;
  const DetachedSpans& detached;
  RecordedNames& names;
  Timebase& timebase;
  Sink& sink;
  FileInfo& file_info;
  int64_t offset_ns;
  Window window;
  recording::Ticks kept_from;  // Until this moment, some thread's records have been overwritten.
  recording::Ticks end;        // The last moment that the recording knows of.

  PythonRecords python{names};
  ShapeRecords shapes{};
  uint32_t tracks = 0;
  Missing dropped_by_thread{};
  Missing lost_with_chunks{};
  Missing before_first_chunk{};
  size_t in_flight_bytes = 0;

  int64_t to_ns(recording::Ticks ticks) { return timebase.to_ns(ticks) + offset_ns; }
  void add_in_flight(uint32_t tid, const std::string& thread_name, const Name& name, uint64_t open_ns);
};

}  // namespace opscope::trace

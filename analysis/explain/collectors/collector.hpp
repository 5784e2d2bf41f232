// The base of the collectors. A collector watches the events of one process, and fills in the fields of ProcessStats
// that one finding needs.
//
// To add one, derive from Collector, define the methods for the events that it needs, and add it to the list in
// process_stats.cpp. The methods are not virtual: they are called through that list's types, so that they are inlined
// and an event that a collector ignores costs nothing.
#pragma once

#include "analysis/explain/process_stats.hpp"

namespace opscope::analysis {

struct SpanBegin {
  const trace::Track& track;
  const trace::Name& name;
  int64_t begin_ns;
  const trace::Details& details;
  const NameTraits& traits;
  const SpanState& self;
  const SpanState& parent;
};

struct SpanEnd {
  const trace::Track& track;
  const trace::Span& span;
  const NameTraits& traits;
  const SpanState& self;
  const SpanState& parent;
  bool is_open_at_end;  // The span was still open when the recording ended.

  Activity activity() const { return self.state.activity; }
  uint64_t duration_ns() const { return static_cast<uint64_t>(span.end_ns - span.begin_ns); }
  // Whether this is the outermost span of its activity.
  bool ends_activity() const { return activity() != parent.state.activity; }
  bool is_thread_work() const {
    return track.kind == trace::Track::Kind::kThread && activity() != Activity::kGarbageCollection;
  }
};

class Collector {
 public:
  explicit Collector(ProcessStats& stats) : stats_(stats) {}

  void track(const trace::Track& /*track*/) {}
  // Not called for the spans that ActivityStack::begin() ignores. end() is called for every span.
  void begin(const SpanBegin& /*event*/) {}
  void end(const SpanEnd& /*event*/) {}
  void launch(const trace::Track& /*track*/, const trace::Launch& /*launch*/, const SpanState& /*span*/) {}
  void gap(const trace::Track& /*track*/, const trace::Gap& /*gap*/, const SpanState& /*span*/) {}
  void allocation(const trace::Allocation& /*allocation*/) {}
  void counter(const trace::CounterValue& /*value*/) {}
  // In stats mode, this comes in place of spans. `calls` has the time that the name adds to its activity.
  void totals(const trace::Totals& /*totals*/, const NameTraits& /*traits*/, const Calls& /*calls*/) {}
  // Called after the last event, when stats_.file_info is known.
  void finish() {}

 protected:
  ProcessStats& stats_;
};

// Each track of the trace has two tracks in the activity log: one for its activity, and one for its runs of tiny
// operators. The optimizer's calls go on a last one, which is activity_track(number of tracks).
constexpr size_t activity_track(size_t track_index) { return track_index * 2; }
constexpr size_t tiny_operator_track(size_t track_index) { return track_index * 2 + 1; }

}  // namespace opscope::analysis

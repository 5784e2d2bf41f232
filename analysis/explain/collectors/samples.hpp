// Marks each sample with what its thread's spans were at that moment. It also adds up the checks for NaN that anomaly
// detection runs after each autograd node.
#pragma once

#include "analysis/explain/collectors/collector.hpp"

namespace opscope::analysis {

class SampleCollector : public Collector {
 public:
  explicit SampleCollector(ProcessStats& stats) : Collector(stats), marker_(stats.samples, stats.marked_threads) {}

  void track(const trace::Track& track) { marker_.add_track(track); }

  void begin(const SpanBegin& event) {
    if (event.track.kind != trace::Track::Kind::kThread) return;
    marker_.begin(event.track, event.traits.role, event.begin_ns, event.parent.state.activity);
  }

  void end(const SpanEnd& event) {
    if (event.track.kind != trace::Track::Kind::kThread) return;
    marker_.end(event.track, event.traits.role, event.span.end_ns, event.activity());
    if (event.traits.checks_for_nan) add_check(event);
  }

  void finish() { marker_.finish(); }

 private:
  [[gnu::noinline]] void add_check(const SpanEnd& event) {
    const trace::Name* outermost = event.self.outermost_operator;
    if (outermost == nullptr || !outermost->text.starts_with("autograd::engine")) return;
    (event.span.name.text == "aten::isnan" ? stats_.nan_tests : stats_.nan_verdicts).add(event.duration_ns());
  }

  SampleMarker marker_;
};

}  // namespace opscope::analysis

// Notes where each step begins and, if a span such as ProfilerStep#7 covers it, where it ends. The finding about
// outlier steps is based on these times.
#pragma once

#include "analysis/explain/collectors/collector.hpp"

namespace opscope::analysis {

class StepCollector : public Collector {
 public:
  using Collector::Collector;

  void step(uint64_t number, int64_t begin_ns) { stats_.step_marks.emplace_back(number, begin_ns); }

  void end(const SpanEnd& event) {
    if (event.traits.is_step_span && event.is_thread_work()) add_step_span(event.span);
  }

 private:
  [[gnu::noinline]] void add_step_span(const trace::Span& span) {
    stats_.step_span_ends_ns[span.begin_ns] = span.end_ns;
  }
};

}  // namespace opscope::analysis

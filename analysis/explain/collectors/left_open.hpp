// Handles the spans that were still open when the recording ended, for the finding about work in flight.
//
// If the job was simply running, such a span is an ordinary call. If the job hung or died, the span's length says
// nothing about the job's speed, so finish() removes it from what the other collectors found. Which case applies is
// known only when the whole file has been read.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "analysis/explain/collectors/collector.hpp"

namespace opscope::analysis {

class LeftOpenCollector : public Collector {
 public:
  using Collector::Collector;

  void track(const trace::Track& track);
  void end(const SpanEnd& event);
  void finish();

 private:
  struct PerTrack {
    std::optional<uint32_t> tid;  // Set for a thread and for its extra lanes.
    std::optional<int64_t> last_end_ns;
  };

  void add_open_span(const SpanEnd& event);
  void measure_quiet_threads(int64_t end_ns);
  void leave_out_of_timeline();
  void leave_out_of_totals();

  std::vector<PerTrack> tracks_;
  std::vector<std::pair<Activity, Extent>> open_activities_;
  int64_t last_change_ns_ = 0;  // The last time that any span began or ended.
};

}  // namespace opscope::analysis

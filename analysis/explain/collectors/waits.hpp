// Logs what every track is doing at each moment, and counts the calls of each activity. The split of time and the
// findings about waits are computed from this log.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "analysis/explain/collectors/collector.hpp"

namespace opscope::analysis {

class WaitCollector : public Collector {
 public:
  using Collector::Collector;

  void track(const trace::Track& track);
  void begin(const SpanBegin& event);
  void end(const SpanEnd& event);
  void gap(const trace::Track& track, const trace::Gap& gap, const SpanState& span);
  void totals(const trace::Totals& totals, const NameTraits& traits, const Calls& calls);

 private:
  void log(const trace::Track& track, int64_t ns, TrackState state);
  void log_queueing(const trace::Track& track, const trace::Launch& launch, int64_t begin_ns);
  [[gnu::noinline]] void note_slow_launch(const SpanEnd& event);

  std::vector<std::optional<int64_t>> last_work_end_ns_;  // By track: when its latest device work ended.
  std::map<int64_t, int64_t> slow_launches_;  // The begin and the end of each launch that took long on the host.
};

}  // namespace opscope::analysis

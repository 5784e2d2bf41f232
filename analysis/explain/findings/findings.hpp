// The findings about one process, each in a file of its own. docs/explain.md gives their rules. Different threads
// may examine different processes at once.
#pragma once

#include <vector>

#include "analysis/explain/time_use.hpp"
#include "analysis/finding.hpp"

namespace opscope::analysis {

// The kinds of the findings about stalls, in the order of Wait.
inline constexpr std::array<std::string_view, kStalls> kStallKinds{"data_loading", "garbage_collection",
                                                                   "recompilation"};

void find_stalls(const ProcessStats& stats, const TimeUse& use, std::vector<Finding>& findings);
void find_device_gaps(const ProcessStats& stats, const TimeUse& use, std::vector<Finding>& findings);
void find_tiny_operators(const ProcessStats& stats, const TimeUse& use, std::vector<Finding>& findings);
void find_slow_optimizer(const ProcessStats& stats, const TimeUse& use, std::vector<Finding>& findings);
void find_recompilation(const ProcessStats& stats, const TimeUse& use, std::vector<Finding>& findings);
void find_in_flight(const ProcessStats& stats, std::vector<Finding>& findings);
// How long no thread had begun or ended a span, in a job that hung or died. A device may have gone on.
std::optional<uint64_t> quiet_ns_of(const ProcessStats& stats);
// For a hang with nothing in flight. `quiet_ns` is the time since the last span, or 0 if that is unknown.
Finding hang_outside_spans(uint64_t quiet_ns);
// Comes last: a step that an earlier finding explains is added to that. Reads the process again if any other is slow.
void find_outlier_steps(trace::Trace& trace, size_t process, const TimeUse& use, std::vector<Finding>& findings);

constexpr bool reaches_percent(uint64_t part, uint64_t whole, unsigned percent) {
  return part > 0 && static_cast<double>(part) * 100 >= static_cast<double>(whole) * percent;
}

}  // namespace opscope::analysis

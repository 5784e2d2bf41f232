// The rules that turn one process's statistics into findings. Each find_*() function appends a finding if its
// thresholds are met; docs/explain.md lists them. Different threads may examine different processes at once.
#pragma once

#include <vector>

#include "analysis/explain/time_use.hpp"
#include "analysis/finding.hpp"

namespace opscope::analysis {

// The Finding::kind for each wait that stalls the host, indexed by Wait.
inline constexpr std::array<std::string_view, kStalls> kStallKinds{"data_loading", "garbage_collection",
                                                                   "recompilation"};

void find_stalls(const ProcessStats& stats, const TimeUse& use, std::vector<Finding>& findings);
void find_device_gaps(const ProcessStats& stats, const TimeUse& use, std::vector<Finding>& findings);
void find_tiny_operators(const ProcessStats& stats, const TimeUse& use, std::vector<Finding>& findings);
void find_slow_optimizer(const ProcessStats& stats, const TimeUse& use, std::vector<Finding>& findings);
void find_recompilation(const ProcessStats& stats, const TimeUse& use, std::vector<Finding>& findings);
void find_in_flight(const ProcessStats& stats, std::vector<Finding>& findings);
// For a job that hung or died, returns the time since any host thread began or ended a span. Device work is ignored.
std::optional<uint64_t> quiet_ns_of(const ProcessStats& stats);
// Returns the finding for a hang with no open span. `quiet_ns` is the time since the last span, or 0 if unknown.
Finding hang_outside_spans(uint64_t quiet_ns);
// Call this last: a slow step that an earlier finding explains is mentioned in that finding instead. If any slow step
// remains, the process is read again to compare the slowest with the median step.
void find_outlier_steps(trace::Trace& trace, size_t process, const TimeUse& use, std::vector<Finding>& findings);

constexpr bool reaches_percent(uint64_t part, uint64_t whole, unsigned percent) {
  return part > 0 && static_cast<double>(part) * 100 >= static_cast<double>(whole) * percent;
}

}  // namespace opscope::analysis

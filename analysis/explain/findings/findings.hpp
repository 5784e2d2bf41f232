// The rules that turn one process's statistics into findings. Each find_*() function appends a finding if its
// thresholds are met; docs/explain.md lists them. Different threads may examine different processes at once.
#pragma once

#include <vector>

#include "analysis/explain/compiler_notes.hpp"
#include "analysis/explain/extra_work.hpp"
#include "analysis/finding.hpp"
#include "analysis/graph/replay.hpp"

namespace opscope::analysis {

// The Finding::kind for each wait that stalls the host, indexed by Wait.
inline constexpr std::array<std::string_view, kStalls> kStallKinds{"data_loading", "garbage_collection",
                                                                   "recompilation"};

// As in "12.0 ms (28% of the time)".
std::string time_and_share(const TimeUse& use, uint64_t ns);

void find_stalls(const TimeUse& use, std::vector<Finding>& findings);
void find_device_gaps(const ProcessStats& stats, const TimeUse& use, std::vector<Finding>& findings);
void find_host_communication(const ProcessStats& stats, const TimeUse& use, std::vector<Finding>& findings);
void find_tiny_operators(const ProcessStats& stats, const TimeUse& use, std::vector<Finding>& findings);
void find_slow_optimizer(const ProcessStats& stats, const TimeUse& use, std::vector<Finding>& findings);
void find_recompilation(const ProcessStats& stats, const TimeUse& use, const CompilerNotes& notes,
                        std::vector<Finding>& findings);
void find_recompile_limit(const CompilerNotes& notes, std::vector<Finding>& findings);
void find_eager_fallback(const CompilerNotes& notes, std::vector<Finding>& findings);
void find_graph_breaks(const CompilerNotes& notes, std::vector<Finding>& findings);
void find_in_flight(const ProcessStats& stats, std::vector<Finding>& findings);
// For a job that hung or died, returns the time since any host thread began or ended a span. Device work is ignored.
std::optional<uint64_t> quiet_ns_of(const ProcessStats& stats);
// Returns the finding for a hang with no open span. `quiet_ns` is the time since the last span, or 0 if unknown.
Finding hang_outside_spans(uint64_t quiet_ns);
// Returns the words that follow "The job", such as "was killed by SIGKILL".
std::string describe_death(const trace::Ending& ending);
inline constexpr const char* kAdviceForDeath =
    "If the job had been in one place for far longer than usual, it was stuck: check what it was waiting for. "
    "Otherwise "
    "read the job's output, and check the system log (dmesg) for an out-of-memory kill.";

// The rules below use the samples too. Those that take the trace may read the process, or its children, again.
void find_gil_contention(const Job& job, std::vector<Finding>& findings);
void find_core_contention(const Job& job, std::vector<Finding>& findings);
void find_debug_settings(const Job& job, std::vector<Finding>& findings);
void find_memory_growth(trace::Trace& trace, size_t process, const Job& job, std::vector<Finding>& findings);
// If it makes a finding, it returns how long the last steps take.
std::optional<uint64_t> find_slowdown(trace::Trace& trace, size_t process, const Job& job,
                                      std::vector<Finding>& findings);

// The order of the rest matters, because each leaves out or extends what earlier findings explain.

// A slow step that a stall explains is mentioned in that finding instead. Marks the steps whose extra work it has named
// as kSlow, or returns an empty list.
std::vector<StepSide> find_outlier_steps(trace::Trace& trace, size_t process, const Job& job,
                                         std::optional<uint64_t> slowed_to_ns, std::vector<Finding>& findings);
using StepList = std::vector<const TimedStep*>;
// `outliers` and `typical` are among `alike`, the requests of one kind. `outliers` has the slowest first.
void find_slow_requests(trace::Trace& trace, size_t process, const Job& job, const StepList& alike,
                        const StepList& outliers, const TimedStep& typical, std::vector<Finding>& findings);
void find_slow_functions(trace::Trace& trace, size_t process, const Job& job, const std::vector<StepSide>& explained,
                         std::vector<Finding>& findings);
void name_sources(trace::Trace& trace, size_t process, const Job& job, std::vector<Finding>& findings);
// Completes the finding `data_loading` from the recordings of the DataLoader's workers.
void name_workers_share(trace::Trace& trace, size_t process, const Job& job, Finding& finding);
// Removes the outliers in which a DataLoader restarted its workers, and makes a finding if that costs enough.
void leave_to_restarts(const Job& job, uint64_t median_ns, std::vector<const TimedStep*>& outliers,
                       std::vector<Finding>& findings);
void find_last_moments(trace::Trace& trace, size_t process, const Job& job, std::vector<Finding>& findings);
// Adds the last stacks and the memory to a finding about a hang or a death.
void add_last_moments(trace::Trace& trace, size_t process, const Job& job, Finding& finding);

// One process's part in the finding `communication`, which is about all of them together.
struct CommunicationFigures {
  std::string title;
  bool of_device = false;
  uint64_t total_ns = 0;
  uint64_t in_collectives_ns = 0;
  uint64_t exposed_ns = 0;
  CollectiveTimes kinds{};
  size_t steps = 0;
};
// As in "data parallelism". Empty if the collectives do not tell.
std::string_view parallelism_of(std::span<const CommunicationFigures> ranks);
// `straggler_ns` is how long the ranks waited for a straggler. Returns nothing if there was no collective.
std::optional<Finding> describe_communication(std::span<const CommunicationFigures> ranks, uint64_t straggler_ns);
bool is_costly_communication(const Finding& finding, std::span<const CommunicationFigures> ranks);

// Returns the device work that could be avoided. Whether that would make the step shorter is for a replay to say.
std::vector<Finding> find_avoidable_work(const Timeline& timeline, const Observed& observed);

struct Remarks {
  std::vector<std::string> unexplained;
  std::vector<std::string> notes;
};
Remarks remarks_on(const Job& job, const std::vector<Finding>& findings);

constexpr bool reaches_percent(uint64_t part, uint64_t whole, unsigned percent) {
  return part > 0 && static_cast<double>(part) * 100 >= static_cast<double>(whole) * percent;
}

}  // namespace opscope::analysis

// `opscope explain`: where a trace's time went, and the findings that say what slowed the job.
//
// Each process is read on its own, in parallel, into ProcessStats. Its time is then split (time_use.hpp), and the rules
// in findings/ look at the result. Last, the findings of all processes are merged, and the findings that compare ranks
// are added (analysis/ranks/ranks.hpp). A replay then gives the critical path and each finding's saving (savings.hpp).
// docs/explain.md describes the output.
#pragma once

#include <optional>
#include <vector>

#include "analysis/explain/time_use.hpp"
#include "analysis/finding.hpp"
#include "analysis/graph/critical_path.hpp"
#include "analysis/step_words.hpp"
#include "trace/trace.hpp"

namespace opscope::analysis {

// Statistics of one process's steady steps. Only `bars` also has the start-up.
struct StepFigures {
  StepKind kind;
  uint64_t count = 0;
  uint64_t p99_ns = 0;
  TimedStep typical;  // The step of median length.
  TimedStep slowest;
  TimeSplit mean;
  // For the report's chart: the slowest step of every `steps_per_bar` consecutive steps.
  std::vector<TimedStep> bars;
  size_t steps_per_bar = 1;
};

// The medians over all calls of a language model's generate().
struct GenerationFigures {
  uint64_t count = 0;
  uint64_t later_tokens = 0;
  uint64_t first_token_ns = 0;
  uint64_t later_token_ns = 0;
};

// Time split into compute, communication, copies and idle.
struct Breakdown {
  // What was split, from the least informative to the most: stats mode's totals, host threads, or device streams.
  enum class Basis : uint8_t { kNothing, kTotals, kHost, kDevice };

  Basis basis = Basis::kNothing;
  TimeSplit split;
  TimeSplit start_up;
  TimeSplit between_calls;
  decltype(TimeUse::idle_ns) idle_ns{};
  decltype(TimeUse::overlaps_ns) overlaps_ns{};
};

struct ProcessFigures {
  trace::Process process;
  Extent extent;
  Extent split_extent;  // Of the time that the breakdown splits.
  Breakdown breakdown;
  std::optional<StepFigures> steps;
  std::optional<GenerationFigures> generation;
  // True for a DataLoader's worker beside its parent, and if other processes have steps and this one has neither steps
  // nor device work.
  bool is_helper = false;
};

struct KernelRow {
  std::string name;
  Activity activity;
  Calls calls;
  KernelClass kind = KernelClass::kOther;

  std::string_view type() const {
    return kSplitParts[static_cast<size_t>(activity) - static_cast<size_t>(Activity::kDeviceCompute)].first;
  }
};

// The steady steps' collectives of one kind, in groups of one size.
struct CollectiveRow {
  std::string name;
  uint32_t ranks = 0;  // 0 if unknown.
  CollectiveTotals totals;

  // In bytes a second. 0 if unknown.
  double bandwidth() const {
    return totals.transfer_ns > 0 ? 1e9 * static_cast<double>(totals.bytes) / static_cast<double>(totals.transfer_ns)
                                  : 0;
  }
};

struct Explanation {
  std::vector<Finding> findings;  // The largest saving first.
  std::vector<ProcessFigures> processes;
  // The sum over the processes that have the most informative basis. Helper processes are left out.
  Breakdown breakdown;
  size_t processes_in_breakdown = 0;
  std::optional<StepFigures> steps;  // From whichever of those processes has the slowest step.
  size_t process_of_steps = 0;
  std::optional<GenerationFigures> generation;  // From the process that made the most tokens.
  std::vector<KernelRow> kernels;               // Summed over all processes, most time first.
  std::vector<CollectiveRow> collectives;       // Of the process that spends the most time in them, most time first.
  size_t process_of_collectives = 0;
  std::string parallelism;  // As in "data parallelism". Empty if the collectives do not tell.
  std::optional<CriticalPath> critical_path;
  PathRuns path_runs;                    // Only in the typical and the slowest step of each process.
  std::vector<std::string> unexplained;  // Time that nothing accounts for, and how to find out more.
  std::vector<std::string> notes;        // Remarks, such as which checks the trace does not allow.
  std::vector<trace::FileInfo> file_infos;
};

// Returns the name of an index into overlaps_ns, such as "compute+communication".
std::string name_of_overlap(size_t kinds);

struct BusyTime {
  static constexpr std::array kParts{&TimeSplit::compute_ns, &TimeSplit::communication_ns, &TimeSplit::copies_ns};

  TimeSplit split;  // It includes the start-up and the time between requests, and has no idle time.
  decltype(TimeUse::all_stalls_ns) stalls_ns{};
};

// Splits the time of one process as explain() does, and looks for no findings.
BusyTime split_time(trace::Trace& trace, size_t process);

Explanation explain(trace::Trace& trace, const trace::Progress& progress = {});

}  // namespace opscope::analysis

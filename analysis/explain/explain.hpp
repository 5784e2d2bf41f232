// The few things that matter in a trace. Use it from one thread at a time.
#pragma once

#include <optional>
#include <vector>

#include "analysis/explain/time_use.hpp"
#include "analysis/finding.hpp"
#include "trace/trace.hpp"

namespace opscope::analysis {

// Of the steps after step 0.
struct StepFigures {
  uint64_t count = 0;
  TimedStep typical;
  TimedStep slowest;
  TimeSplit mean;
  // All steps, or of each `steps_per_bar` in a row, the slowest.
  std::vector<TimedStep> bars;
  size_t steps_per_bar = 1;
};

struct Breakdown {
  enum class Basis : uint8_t { kNothing, kTotals, kHost, kDevice };

  Basis basis = Basis::kNothing;
  TimeSplit split;
  decltype(TimeUse::idle_ns) idle_ns{};
  decltype(TimeUse::overlaps_ns) overlaps_ns{};
};

struct ProcessFigures {
  trace::Process process;
  Extent extent;
  Breakdown breakdown;
  std::optional<StepFigures> steps;
  // In a job with steps, a process with none only serves the others, as a data loader's worker does.
  bool is_helper = false;
};

struct KernelRow {
  std::string name;
  Activity activity;
  Calls calls;

  std::string_view type() const {
    return kSplitParts[static_cast<size_t>(activity) - static_cast<size_t>(Activity::kDeviceCompute)].first;
  }
};

struct Explanation {
  std::vector<Finding> findings;  // Largest first.
  std::vector<ProcessFigures> processes;
  // Added up over the processes that have the best basis and are no helpers.
  Breakdown breakdown;
  size_t processes_in_breakdown = 0;
  std::optional<StepFigures> steps;  // Of the one of them with the slowest step.
  std::vector<KernelRow> kernels;    // Of all processes, most time first.
  std::vector<std::string> notes;    // What the trace could not show.
  std::vector<trace::FileInfo> file_infos;
};

// Of an index of overlaps_ns, as in "compute+communication".
std::string name_of_overlap(size_t kinds);
// "rank 3", or its name and pid.
std::string process_title(const trace::Process& process);

Explanation explain(trace::Trace& trace, const trace::Progress& progress = {});

}  // namespace opscope::analysis

#include "analysis/explain/savings.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/explain/findings/findings.hpp"
#include "analysis/wording.hpp"

namespace opscope::analysis {
namespace {

constexpr uint64_t kMaxSpansWithoutSteps = 400'000;  // The path of one step is held in memory.
constexpr unsigned kWorthwhilePercent = 2;

// In a trace without steps, all of a process's time after its start-up stands for one step.
void stand_in_for_steps(const Explanation& explanation, std::vector<trace::Steps>& steps) {
  for (size_t process = 0; process < steps.size(); ++process) {
    const ProcessFigures& figures = explanation.processes[process];
    const Extent& extent = figures.breakdown.basis == Breakdown::Basis::kDevice ? figures.extent : figures.split_extent;
    steps[process] = {};
    if (figures.is_helper || figures.breakdown.basis < Breakdown::Basis::kHost || extent.length_ns() == 0 ||
        explanation.file_infos[process].spans > kMaxSpansWithoutSteps) {
      continue;
    }
    steps[process].list.push_back({0, {extent.begin_ns, extent.end_ns}, extent.begin_ns, extent.end_ns});
  }
}

// These are the parts that the report draws.
std::vector<trace::Window> windows_to_highlight(const Explanation& explanation,
                                                std::span<const ReplayedProcess> processes) {
  std::vector<trace::Window> windows;
  for (const ReplayedProcess& one : processes) {
    const std::optional<StepFigures>& steps = explanation.processes[one.process].steps;
    if (!steps) return {trace::Window{}};
    for (const TimedStep* step : {&steps->typical, &steps->slowest})
      windows.push_back({step->host.from_ns, step->end_ns});
  }
  return windows;
}

void add_collectives(const JobReplay& job, Explanation& explanation) {
  uint64_t most_ns = 0;
  for (size_t index = 0; index < job.size(); ++index) {
    std::vector<CollectiveRow> rows;
    uint64_t total_ns = 0;
    for (const auto& [key, totals] : job.observed(index).collectives) {
      rows.push_back({key.first, key.second, totals});
      total_ns += totals.total_ns;
    }
    if (total_ns <= most_ns) continue;
    most_ns = total_ns;
    std::ranges::stable_sort(rows, std::greater(), [](const CollectiveRow& row) { return row.totals.total_ns; });
    explanation.collectives = std::move(rows);
    explanation.process_of_collectives = job.timeline(index).process;
  }
}

// The findings judge shares of the whole trace, in which a long start-up can drown what every step waits for.
void note_loading(JobReplay& job, Explanation& explanation) {
  const CriticalPath& path = *explanation.critical_path;
  const uint64_t loading_ns = path.parts_ns[static_cast<size_t>(PathPart::kDataLoading)];
  if (explanation.breakdown.basis != Breakdown::Basis::kDevice || !reaches_percent(loading_ns, path.length_ns, 20) ||
      std::ranges::count(explanation.findings, "data_loading", &Finding::kind) > 0) {
    return;
  }
  const double saving_ns = job.unchanged().step_ns - job.with({parse_cause("data_loading")}, false).step_ns;
  explanation.notes.push_back(fmt::format(
      "Data loading is {} of the steps' critical path. Without it, the mean step would be {} shorter.",
      format_share(loading_ns, path.length_ns), format_duration(static_cast<uint64_t>(std::max(saving_ns, 0.0)))));
}

void set_saving(JobReplay& job, Finding& finding) {
  const std::optional<Change> fix = fix_for(finding);
  if (!fix) return;
  finding.saving_ns = static_cast<uint64_t>(std::max(job.unchanged().step_ns - job.with({*fix}, false).step_ns, 0.0));
  finding.assumed_fix = fix->text;
}

// Avoidable work is a finding only if the step would be shorter without it.
void add_avoidable_work(JobReplay& job, bool can_predict, Explanation& explanation) {
  for (Finding& finding : find_avoidable_work(job.timeline(0), job.observed(0))) {
    set_saving(job, finding);
    const auto step_ns = static_cast<uint64_t>(job.measured_step_ns());
    if (!reaches_percent(finding.saving_ns.value_or(0), step_ns, kWorthwhilePercent)) {
      explanation.notes.push_back(finding.message + ", but fixing that alone would gain next to nothing.");
      continue;
    }
    if (!can_predict) finding.saving_ns.reset();
    explanation.findings.push_back(std::move(finding));
  }
}

}  // namespace

void add_savings(trace::Trace& trace, std::vector<trace::Steps> steps, const trace::Progress& progress,
                 Explanation& explanation) {
  if (explanation.breakdown.basis < Breakdown::Basis::kHost) return;
  if (!explanation.steps) stand_in_for_steps(explanation, steps);
  std::vector<Change> fixes;
  for (const Finding& finding : explanation.findings) {
    if (const std::optional<Change> fix = fix_for(finding)) fixes.push_back(*fix);
  }
  std::vector<ReplayedProcess> processes = choose_processes(trace, std::move(steps), fixes);
  if (processes.empty()) return;
  std::vector<trace::Window> windows = windows_to_highlight(explanation, processes);
  JobReplay job(trace, std::move(processes), std::move(windows), progress);
  explanation.critical_path = describe_path(trace, job, job.unchanged().path);
  explanation.path_runs = runs_of(job.unchanged().path);
  add_collectives(job, explanation);

  const std::string obstacle = obstacle_to_prediction(job);
  if (obstacle.empty()) {
    for (Finding& finding : explanation.findings) set_saving(job, finding);
    note_loading(job, explanation);
  } else if (explanation.steps && !explanation.findings.empty()) {
    explanation.notes.push_back(fmt::format("What a fix would save cannot be told from this trace: {}.", obstacle));
  }
  add_avoidable_work(job, obstacle.empty(), explanation);
}

}  // namespace opscope::analysis

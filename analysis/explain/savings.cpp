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

std::vector<CollectiveRow> collectives_in(const Observed& observed) {
  std::vector<CollectiveRow> rows;
  rows.reserve(observed.collectives.size());
  for (const auto& [key, totals] : observed.collectives) rows.push_back({key.first, key.second, totals});
  std::ranges::stable_sort(rows, std::greater(), [](const CollectiveRow& row) { return row.totals.total_ns; });
  return rows;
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
  explanation.collectives = collectives_in(job.observed(0));

  const std::string obstacle = obstacle_to_prediction(job);
  if (obstacle.empty()) {
    for (Finding& finding : explanation.findings) set_saving(job, finding);
  } else if (explanation.steps && !explanation.findings.empty()) {
    explanation.notes.push_back(fmt::format("What a fix would save cannot be told from this trace: {}.", obstacle));
  }
  add_avoidable_work(job, obstacle.empty(), explanation);
}

}  // namespace opscope::analysis

#include "analysis/summary/step_table.hpp"

#include <fmt/format.h>

namespace opscope::analysis {

void tabulate_steps(trace::Trace& trace, const trace::Progress& progress, Summary& summary) {
  trace.require_timeline();
  const size_t processes = trace.processes().size();
  for (size_t index = 0; index < processes; ++index) {
    const trace::Process& process = trace.processes()[index];
    const trace::Progress share = trace::part_of(progress, index, processes);
    trace::Consumer nothing;
    trace::Steps steps;
    summary.file_infos.push_back(trace.read_with_steps(index, nothing, share, steps));
    if (summary.rows.empty() && !steps.list.empty()) summary.steps = StepKind(steps);
    if (steps.has_unowned_work) {
      summary.file_infos.back().warnings.emplace_back(
          "some device work was launched outside the calls, or while several of them shared a thread, and is in no "
          "row");
    }
    for (const trace::Step& step : steps.list) {
      SummaryRow& row = summary.rows.emplace_back();
      row.name = fmt::format("{} {}", summary.steps.noun(), step.number);
      row.category = "step";
      row.count = row.samples = 1;
      row.total_ns = row.self_ns = row.mean_ns = row.min_ns = row.max_ns = row.p50_ns = row.p99_ns = step.duration_ns();
      row.device_ns = row.self_device_ns = step.device_ns;
      row.step = std::make_shared<StepRow>(StepRow{step, process.pid, process.rank});
      summary.has_device_work |= step.device_ns > 0;
    }
  }
  if (summary.rows.empty()) {
    summary.file_infos.front().warnings.emplace_back(
        "there is no whole step, and nothing repeats like one; call opscope.step() in the job, or pass --unit SCOPE");
  }
}

}  // namespace opscope::analysis

#include "exporters/text/steps_text.hpp"

#include <algorithm>

#include "exporters/text/table.hpp"
#include "exporters/text/text.hpp"

namespace opscope::exporters {

std::string step_table_text(const analysis::Summary& summary) {
  const auto is_other_process = [&](const auto& row) { return row.step->pid != summary.rows.front().step->pid; };
  const bool has_processes = std::ranges::any_of(summary.rows, is_other_process);
  std::vector<Align> aligns(size_t{3} + (summary.has_device_work ? 2 : 0) + (has_processes ? 1 : 0), Align::kRight);
  aligns.push_back(Align::kLeft);
  Table table(aligns);
  const auto add = [&](std::vector<std::string> cells) {
    if (!has_processes) cells.erase(cells.begin() + 5);
    if (!summary.has_device_work) cells.erase(cells.begin() + 3, cells.begin() + 5);
    table.add_row(std::move(cells));
  };
  add({"step", "start", "total", "host", "device", "process", ""});
  for (const analysis::SummaryRow& row : summary.rows) {
    const auto& [step, pid, rank] = *row.step;
    std::string remarks = analysis::arguments_text(step);
    if (step.role != trace::Step::Role::kSteady)
      remarks += fmt::format("{}({})", remarks.empty() ? "" : " ", analysis::name_of(step.role));
    add({std::to_string(step.number), fmt::format("{:.3f} s", static_cast<double>(step.begin_ns) / 1e9),
         format_duration(row.total_ns), format_duration(row.step->host_ns()), format_duration(row.device_ns),
         rank ? fmt::format("rank {}", *rank) : std::to_string(pid), remarks});
  }
  return table.text() + printable(summary.steps.sentence()) + "\n" +
         (summary.has_device_work ? "`total` is by the clock, `host` is the host's time in the step, and `device` is "
                                    "the work that the step launched.\n"
                                  : "");
}

void add_step_fields(const analysis::StepRow& row, JsonObject& object) {
  object.add("step", row.step.number)
      .add("begin_ns", row.step.begin_ns)
      .add("host_ns", row.host_ns())
      .add("phase", analysis::name_of(row.step.role))
      .add("args", arguments_object(row.step))
      .add("pid", row.pid);
  if (row.rank) object.add("rank", *row.rank);
}

JsonObject arguments_object(const trace::Step& step) {
  JsonObject object;
  if (!step.arguments) return object;
  for (const trace::Argument& argument : *step.arguments) {
    std::visit(
        [&]<typename Value>(const Value& value) {
          if constexpr (std::is_same_v<Value, trace::JsonText>) {
            object.add_json(argument.key, value.text);
          } else {
            object.add(argument.key, value);
          }
        },
        argument.value);
  }
  return object;
}

}  // namespace opscope::exporters

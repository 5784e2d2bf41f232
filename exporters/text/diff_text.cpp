#include "exporters/text/diff_text.hpp"

#include <fmt/format.h>

#include "analysis/info.hpp"
#include "exporters/output/json.hpp"
#include "exporters/text/info_text.hpp"
#include "exporters/text/table.hpp"
#include "exporters/text/text.hpp"

namespace opscope::exporters {
namespace {

constexpr size_t kRowsAlwaysShown = 10;

std::vector<std::string> change_cells(const analysis::Change& change, std::string name) {
  const bool grew = change.after_ns >= change.before_ns;
  const uint64_t size_ns = grew ? change.after_ns - change.before_ns : change.before_ns - change.after_ns;
  const double share =
      static_cast<double>(change.after_ns) / static_cast<double>(std::max<uint64_t>(change.before_ns, 1)) - 1;
  return {format_duration(change.before_ns),
          format_duration(change.after_ns),
          (grew ? "+" : "-") + format_duration(size_ns),
          size_ns == 0 ? "" : (change.before_ns == 0 ? "new" : fmt::format("{:+.1f}%", 100 * share)),
          change.significant ? (grew ? "slower" : "faster") : "noise",
          std::move(name)};
}

JsonObject& add_change(JsonObject& object, const analysis::Change& change) {
  return object.add("before_ns", change.before_ns)
      .add("after_ns", change.after_ns)
      .add("significant", change.significant);
}

std::string functions_text(const analysis::Diff& diff) {
  Table table({Align::kRight, Align::kRight, Align::kRight, Align::kRight, Align::kLeft, Align::kLeft});
  size_t shown = 0;
  for (const auto& [key, self] : diff.functions) {
    if (self.significant && ++shown <= kRowsAlwaysShown) table.add_row(change_cells(self, key.name));
  }
  if (shown == 0) return "";
  return fmt::format(
      "\nPython functions that changed, with the operators that they call (estimated from samples, {}):\n{}",
      diff.functions_are_per_step ? "per step" : "in the whole run", table.text());
}

}  // namespace

std::string diff_text(const analysis::Diff& diff) {
  Table table({Align::kRight, Align::kRight, Align::kRight, Align::kRight, Align::kLeft, Align::kLeft});
  table.add_row({"before", "after", "change", "%", "", "name"});
  size_t shown = 0;
  for (const auto& [key, self] : diff.rows) {
    if (shown >= kRowsAlwaysShown && !self.significant) continue;
    table.add_row(change_cells(self, key.name));
    ++shown;
  }
  table.add_row(change_cells(diff.total, "(all)"));
  const std::string basis = diff.steps_before > 0
                                ? fmt::format("Times are self time per step, measured over {} before and {} after",
                                              count_of(diff.steps_before, "step"), format_count(diff.steps_after))
                                : "Times are self time in the whole run, because a run has fewer than two whole steps";
  return table.text() + basis + (diff.rows_are_functions ? "; they are estimated from samples" : "") +
         (shown < diff.rows.size()
              ? fmt::format("; {} within the noise not shown\n", count_of(diff.rows.size() - shown, "row"))
              : "\n") +
         functions_text(diff);
}

std::string diff_json(const analysis::Diff& diff) {
  std::vector<JsonObject> rows;
  rows.reserve(diff.rows.size());
  for (const auto& [key, self] : diff.rows)
    add_change(rows.emplace_back().add("name", key.name).add("category", key.category), self);
  std::vector<JsonObject> functions;
  functions.reserve(diff.functions.size());
  for (const auto& [key, self] : diff.functions) add_change(functions.emplace_back().add("name", key.name), self);
  const trace::FileInfo before = analysis::combine(diff.files_before);
  const trace::FileInfo after = analysis::combine(diff.files_after);
  std::vector<trace::FileInfo> both = diff.files_before;
  both.insert(both.end(), diff.files_after.begin(), diff.files_after.end());
  JsonObject total;
  JsonObject json;
  json.add("per_step", diff.steps_before > 0)
      .add("steps_before", diff.steps_before)
      .add("steps_after", diff.steps_after)
      .add("dropped", before.dropped.total() + after.dropped.total())
      .add("complete", before.complete && after.complete)
      .add("total", add_change(total, diff.total))
      .add("rows", rows)
      .add("functions", functions);
  return add_shortcomings(json, both).text() + "\n";
}

}  // namespace opscope::exporters

#include "exporters/text/whatif_text.hpp"

#include "analysis/info.hpp"
#include "exporters/text/info_text.hpp"
#include "exporters/text/paragraphs.hpp"
#include "exporters/text/path_text.hpp"
#include "exporters/text/table.hpp"
#include "exporters/text/text.hpp"

namespace opscope::exporters {
namespace {

std::string describe_prediction(const analysis::WhatIf& result) {
  if (result.changes.empty()) return "nothing was changed; try --speed-up PATTERN=FACTOR or --remove CAUSE";
  const bool is_longer = result.predicted_step_ns > result.replayed_step_ns;
  const auto [low_ns, high_ns] = std::minmax(result.predicted_step_ns, result.replayed_step_ns);
  if (high_ns - low_ns <= result.replayed_step_ns / 1000) return "no gain";
  return fmt::format("{} {} ({:.1f}%)", format_duration(high_ns - low_ns), is_longer ? "longer" : "shorter",
                     100 * static_cast<double>(high_ns - low_ns) /
                         static_cast<double>(std::max<uint64_t>(result.replayed_step_ns, 1)));
}

}  // namespace

std::string whatif_text(const analysis::WhatIf& result) {
  std::string out;
  for (const analysis::WhatIf::Tried& change : result.changes) {
    out += paragraph(
        out.empty() ? "If:  " : "And: ",
        change.text + (change.reached_ns ? fmt::format(" (it takes {} in each {} now)",
                                                       format_duration(*change.reached_ns), result.kind.noun())
                                         : ""));
  }
  Table table({Align::kLeft, Align::kRight, Align::kLeft});
  table.add_row({"Measured", format_duration(result.measured_step_ns),
                 fmt::format("the mean of {}{}{}", count_of(result.steps, result.kind.noun()),
                             result.process.empty() ? "" : " of ", result.process)});
  table.add_row({"Replayed", format_duration(result.replayed_step_ns), "with nothing changed"});
  table.add_row({"Predicted", format_duration(result.predicted_step_ns), describe_prediction(result)});
  out += (out.empty() ? "" : "\n") + table.text();
  if (result.kind.basis != trace::Steps::Basis::kMarks) out += paragraph("", result.kind.sentence());
  out += "\n" + path_text(fmt::format("What {} the {}", result.changes.empty() ? "bounds" : "would then bound",
                                      result.kind.noun()),
                          result.path);
  out += "\nAssumptions:\n";
  for (const std::string& assumption : result.assumptions) out += paragraph("- ", assumption);
  return out;
}

std::string whatif_json(const analysis::WhatIf& result) {
  std::vector<JsonObject> changes;
  for (const analysis::WhatIf::Tried& change : result.changes) {
    changes.emplace_back().add("change", change.text);
    if (change.reached_ns) changes.back().add("matched_ns", *change.reached_ns);
  }
  const trace::FileInfo all = analysis::combine(result.file_infos);
  JsonObject json;
  json.add("measured_step_ns", result.measured_step_ns)
      .add("replayed_step_ns", result.replayed_step_ns)
      .add("predicted_step_ns", result.predicted_step_ns)
      .add("steps", result.steps)
      .add("found_by", result.kind.key())
      .add("changes", changes)
      .add("critical_path", path_object(result.path))
      .add("assumptions", result.assumptions)
      .add("dropped", all.dropped.total())
      .add("complete", all.complete);
  return add_shortcomings(json, result.file_infos).text() + "\n";
}

}  // namespace opscope::exporters

#include "exporters/text/diff_text.hpp"

#include <fmt/format.h>

#include "analysis/info.hpp"
#include "exporters/output/json.hpp"
#include "exporters/text/info_text.hpp"
#include "exporters/text/table.hpp"
#include "exporters/text/text.hpp"

namespace opscope::exporters {
namespace {

using analysis::TimeChange;
using analysis::Verdict;

constexpr size_t kRowsAlwaysShown = 10;

std::string_view name_of(Verdict verdict) {
  constexpr std::array<std::string_view, 4> kNames{"same", "slower", "faster", "unsure"};
  return kNames[static_cast<size_t>(verdict)];
}

std::string_view presence_of(const TimeChange& change) {
  if (change.before_ns == 0 && change.after_ns != 0) return "new";
  return change.after_ns == 0 && change.before_ns != 0 ? "gone" : "both";
}

std::string signed_duration(int64_t ns) {
  return (ns < 0 ? "-" : "") + format_duration(static_cast<uint64_t>(std::abs(ns)));
}

std::vector<std::string> change_cells(const TimeChange& change, std::string_view judgement, std::string name) {
  const std::string share =
      presence_of(change) != "both" ? std::string(presence_of(change)) : fmt::format("{:+.1f}%", 100 * change.share());
  return {signed_duration(change.before_ns),
          signed_duration(change.after_ns),
          (change.after_ns >= change.before_ns ? "+" : "") + signed_duration(change.after_ns - change.before_ns),
          change.size_ns() == 0 ? "" : share,
          std::string(judgement),
          std::move(name)};
}

// A row that is not significant is called noise only if that is believable.
std::vector<std::string> row_cells(const analysis::DiffRow& row, const TimeChange& total) {
  const TimeChange& change = row.self;
  std::string_view judgement = change.after_ns > change.before_ns ? "slower" : "faster";
  if (!change.significant) {
    const bool is_large = change.size_ns() > std::min(change.before_ns, change.after_ns) / 2;
    const bool matters = change.size_ns() > std::min(total.before_ns, total.after_ns) / 20;
    judgement = !is_large ? "noise" : (matters ? "unsure" : "");
    if (change.before_ns < 0 || change.after_ns < 0 || presence_of(change) != "both") judgement = "";
  }
  return change_cells(change, judgement, row.key.name);
}

JsonObject& add_change(JsonObject& object, const TimeChange& change) {
  return object.add("before_ns", change.before_ns)
      .add("after_ns", change.after_ns)
      .add("significant", change.significant);
}

std::string functions_text(const analysis::Diff& diff) {
  Table table({Align::kRight, Align::kRight, Align::kRight, Align::kRight, Align::kLeft, Align::kLeft});
  size_t shown = 0;
  for (const analysis::DiffRow& row : diff.functions) {
    if (row.self.significant && ++shown <= kRowsAlwaysShown) table.add_row(row_cells(row, diff.total));
  }
  if (shown == 0) return "";
  return fmt::format(
      "\nPython functions that changed, with the operators that they call (estimated from samples, {}):\n{}",
      diff.steps_before > 0 ? "per step" : "in the whole run", table.text());
}

// What the total is the time of.
std::string subject_of(const analysis::Diff& diff) {
  const std::string unit = diff.steps_before > 0 ? diff.steps.noun() : "run";
  if (!diff.has_timeline) return "the operators' time in a run";
  return diff.by == analysis::GroupBy::kKernel ? fmt::format("the device time of a {}", unit) : "a " + unit;
}

std::string basis_text(const analysis::Diff& diff) {
  const std::string sides =
      diff.files.size() > 2 ? fmt::format(", in {} and {} runs", diff.runs_before, diff.runs_after()) : "";
  const std::string text =
      diff.steps_before > 0
          ? fmt::format("Times are self time per {}, measured over {} before and {} after{}", diff.steps.noun(),
                        count_of(diff.steps_before, diff.steps.noun()), format_count(diff.steps_after), sides)
          : fmt::format("Times are self time in the whole run{}, because the runs have no whole steps in common{}",
                        diff.leaves_out_start_up ? " after its start-up" : "",
                        diff.has_timeline ? ". To compare steps, call opscope.step() or pass --unit" : "");
  const bool is_marked = diff.steps_before == 0 || diff.steps.basis == trace::Steps::Basis::kMarks;
  return text + (diff.by == analysis::GroupBy::kFunction ? "; they are estimated from samples.\n" : ".\n") +
         (is_marked ? "" : printable(diff.steps.sentence()) + "\n");
}

std::string verdict_text(const analysis::Diff& diff) {
  const TimeChange& total = diff.total;
  std::string text =
      fmt::format("Verdict: {}. {} {} {}, against {} before ({:+.1f}%).", name_of(diff.verdict), "After the change,",
                  subject_of(diff) + (subject_of(diff).starts_with("the") ? " is" : " takes"),
                  signed_duration(total.after_ns), signed_duration(total.before_ns), 100 * total.share());
  if (diff.verdict == Verdict::kUnsure || (diff.verdict == Verdict::kSame && diff.noise >= 0.01)) {
    text += fmt::format("\nNoise alone can make {:.0f}%.", 100 * diff.noise);
  }
  return text + (diff.to_settle.empty() ? "" : " " + diff.to_settle) + "\n";
}

std::vector<trace::FileInfo> all_files_of(const analysis::Diff& diff) {
  std::vector<trace::FileInfo> all;
  for (const std::vector<trace::FileInfo>& run : diff.files) all.insert(all.end(), run.begin(), run.end());
  return all;
}

}  // namespace

std::string diff_text(const analysis::Diff& diff) {
  Table table({Align::kRight, Align::kRight, Align::kRight, Align::kRight, Align::kLeft, Align::kLeft});
  table.add_row({"before", "after", "change", "%", "", "name"});
  const std::string whole =
      fmt::format("(the whole {}, by the clock)", diff.steps_before > 0 ? diff.steps.noun() : "run");
  const bool is_clock = diff.has_timeline && diff.by != analysis::GroupBy::kKernel;
  if (!is_clock) table.add_row(change_cells(diff.step_time, "", whole));
  table.add_row(change_cells(diff.total, name_of(diff.verdict),
                             is_clock ? whole : (diff.has_timeline ? "(all device work)" : "(all operators)")));
  size_t shown = 0;
  size_t hidden = diff.rows_left_out;
  TimeChange others = diff.left_out;
  for (const analysis::DiffRow& row : diff.rows) {
    if (diff.shows_all_rows || shown < kRowsAlwaysShown || row.self.significant) {
      table.add_row(row_cells(row, diff.total));
      ++shown;
    } else {
      others = {others.before_ns + row.self.before_ns, others.after_ns + row.self.after_ns};
      ++hidden;
    }
  }
  if (hidden > 0) table.add_row(change_cells(others, "", fmt::format("({})", count_of(hidden, "other row"))));
  return table.text() + basis_text(diff) + functions_text(diff) + "\n" + verdict_text(diff);
}

std::string diff_json(const analysis::Diff& diff) {
  std::vector<JsonObject> rows;
  rows.reserve(diff.rows.size());
  for (const auto& [key, self] : diff.rows) {
    add_change(rows.emplace_back().add("name", key.name).add("category", key.category), self)
        .add("presence", presence_of(self));
  }
  std::vector<JsonObject> functions;
  functions.reserve(diff.functions.size());
  for (const auto& [key, self] : diff.functions) add_change(functions.emplace_back().add("name", key.name), self);
  const std::vector<trace::FileInfo> files = all_files_of(diff);
  const trace::FileInfo all = analysis::combine(files);
  JsonObject total;
  JsonObject json;
  json.add("verdict", name_of(diff.verdict))
      .add("step_time",
           JsonObject().add("before_ns", diff.step_time.before_ns).add("after_ns", diff.step_time.after_ns))
      .add("noise", diff.noise)
      .add("advice", diff.to_settle)
      .add("per_step", diff.steps_before > 0)
      .add("found_by", diff.steps.key())
      .add("steps_before", diff.steps_before)
      .add("steps_after", diff.steps_after)
      .add("runs_before", diff.runs_before)
      .add("runs_after", diff.runs_after())
      .add("dropped", all.dropped.total())
      .add("complete", all.complete)
      .add("total", add_change(total, diff.total))
      .add("rows", rows)
      .add("rows_left_out", diff.rows_left_out)
      .add("functions", functions);
  return add_shortcomings(json, files).text() + "\n";
}

}  // namespace opscope::exporters

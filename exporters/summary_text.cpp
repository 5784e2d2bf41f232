#include "exporters/summary_text.hpp"

#include <fmt/format.h>

#include "analysis/info.hpp"
#include "exporters/json.hpp"
#include "exporters/table.hpp"
#include "exporters/text.hpp"

namespace opscope::exporters {
namespace {

std::string footer(const analysis::Summary& summary) {
  const trace::Report all = analysis::combine(summary.reports);
  std::string out = fmt::format("{} on {}", count_of(all.spans, "span"), count_of(all.threads, "thread"));
  if (summary.reports.size() > 1) out += " in " + count_of(summary.reports.size(), "recording");
  if (summary.rows_left_out > 0) out += fmt::format("; {} not shown", count_of(summary.rows_left_out, "row"));
  if (all.cut > 0) out += fmt::format("; {} cut short, and counted up to the cut", format_count(all.cut));
  if (all.overwritten > 0) out += fmt::format("; {} older ones not kept", format_count(all.overwritten));
  if (all.dropped.total() > 0) out += fmt::format("; {} dropped, and not counted", format_count(all.dropped.total()));
  if (all.damaged_bytes > 0 || all.damaged_chunks > 0) out += "; damaged";
  return out + (all.complete ? "\n" : "; incomplete\n");
}

}  // namespace

std::string summary_text(const analysis::Summary& summary) {
  if (summary.rows.empty()) return footer(summary);
  // The name comes last, so that a long one wraps without moving the numbers.
  std::vector<Align> columns(9, Align::kRight);
  columns.push_back(Align::kLeft);
  Table table(columns);
  table.add_row({"self %", "self", "total", "count", "mean", "min", "p50", "p99", "max", "name"});
  for (const analysis::SummaryRow& row : summary.rows) {
    const double share = static_cast<double>(row.self_ns) / static_cast<double>(std::max<uint64_t>(summary.self_ns, 1));
    table.add_row({fmt::format("{:.1f}", 100 * share), format_duration(row.self_ns), format_duration(row.total_ns),
                   format_count(row.count), format_duration(row.mean_ns), format_duration(row.min_ns),
                   format_duration(row.p50_ns), format_duration(row.p99_ns), format_duration(row.max_ns),
                   row.category == trace::Category::kScope ? row.name + " (scope)" : row.name});
  }
  return table.text() + footer(summary);
}

std::string summary_json(const analysis::Summary& summary) {
  std::vector<JsonObject> rows;
  rows.reserve(summary.rows.size());
  for (const analysis::SummaryRow& row : summary.rows) {
    rows.push_back(JsonObject()
                       .add("name", row.name)
                       .add("category", name_of(row.category))
                       .add("count", row.count)
                       .add("total_ns", row.total_ns)
                       .add("self_ns", row.self_ns)
                       .add("min_ns", row.min_ns)
                       .add("max_ns", row.max_ns)
                       .add("mean_ns", row.mean_ns)
                       .add("p50_ns", row.p50_ns)
                       .add("p99_ns", row.p99_ns)
                       .add("device_ns", row.device_ns)
                       .add("cut", row.cut));
  }
  const trace::Report all = analysis::combine(summary.reports);
  return JsonObject()
             .add("dropped", all.dropped.total())
             .add("overwritten", all.overwritten)
             .add("complete", all.complete)
             .add("rows", rows)
             .text() +
         "\n";
}

}  // namespace opscope::exporters

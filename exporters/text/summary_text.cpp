#include "exporters/text/summary_text.hpp"

#include <fmt/format.h>

#include <functional>
#include <map>

#include "analysis/info.hpp"
#include "exporters/output/json.hpp"
#include "exporters/text/info_text.hpp"
#include "exporters/text/memory_text.hpp"
#include "exporters/text/steps_text.hpp"
#include "exporters/text/summary_fields.hpp"
#include "exporters/text/table.hpp"
#include "exporters/text/text.hpp"

namespace opscope::exporters {
namespace {

using analysis::GroupBy;
using analysis::SummaryRow;

std::string footer(const analysis::Summary& summary) {
  const trace::FileInfo all = analysis::combine(summary.file_infos);
  std::string out = fmt::format("{} on {}", count_of(all.spans, "span"), count_of(all.threads, "thread"));
  if (summary.file_infos.size() > 1) out += " in " + count_of(summary.file_infos.size(), "recording");
  if (summary.rows_left_out > 0) out += fmt::format("; {} not shown", count_of(summary.rows_left_out, "row"));
  if (all.cut > 0) out += fmt::format("; {} cut short, and counted up to the cut", format_count(all.cut));
  if (all.overwritten > 0) out += fmt::format("; {} not kept", count_of(all.overwritten, "older span"));
  if (all.dropped.total() > 0) out += fmt::format("; {} dropped, and not counted", format_count(all.dropped.total()));
  if (all.is_damaged()) out += "; damaged";
  if (!all.limit_hits.empty()) out += fmt::format("; {} hit", count_of(all.limit_hits.size(), "limit"));
  if (!all.unread.empty()) out += fmt::format("; {} not read", count_of(all.unread.size(), "input"));
  out += all.complete ? "\n" : "; incomplete\n";
  if (summary.by == GroupBy::kOperator && summary.has_device_work)
    out += "To see the device's time by kernel, run: opscope summary --by kernel\n";
  if (summary.by == GroupBy::kFunction && !summary.rows.empty()) {
    out += "The columns after `total` are parts of it. Threads that only wait for work are left out.\n";
  }
  if (summary.stack_samples > 0 && !summary.rows.empty()) {
    out += fmt::format("~ marks an estimate from {}{}.\n", count_of(summary.stack_samples, "sample"),
                       summary.torn_stacks > 0 ? fmt::format("; {} changed while being read, and lost frames",
                                                             count_of(summary.torn_stacks, "stack"))
                                               : "");
  }
  return out + sampling_note(summary);
}

struct TextColumn {
  std::string heading;
  std::function<std::string(const SummaryRow&)> cell;
};

std::string flop_rate(const SummaryRow& row) {
  if (row.flops_per_second == 0) return "";
  auto rate = static_cast<double>(row.flops_per_second) / 1e6;
  const char* unit = "MGTPE";
  for (; rate >= 999.5 && unit[1] != 0; ++unit) rate /= 1000;
  return fmt::format("{:.3g} {}", rate, *unit);
}

TextColumn share_column(const analysis::Summary& summary) {
  const bool of_total = summary.by == GroupBy::kModule;
  const auto all_ns = static_cast<double>(std::max<uint64_t>(summary.self_ns, 1));
  return {of_total ? "total %" : "self %", [=](const SummaryRow& row) {
            if (row.is_pause()) return std::string();
            return fmt::format("{:.1f}", 100 * static_cast<double>(of_total ? row.total_ns : row.self_ns) / all_ns);
          }};
}

std::vector<TextColumn> function_columns(const analysis::Summary& summary) {
  const auto time = [](const char* heading, auto figure) {
    return TextColumn{heading, [=](const SummaryRow& row) {
                        return (row.estimated ? "~" : "") + format_duration(std::invoke(figure, row));
                      }};
  };
  return {share_column(summary),
          time("self", &SummaryRow::self_ns),
          time("total", &SummaryRow::total_ns),
          time("in operators", &SummaryRow::in_operators_ns),
          time("outside", [](const SummaryRow& row) { return row.total_ns - row.in_operators_ns; }),
          time("waiting", &SummaryRow::waiting_ns),
          {"samples", [](const SummaryRow& row) { return row.estimated ? format_count(row.samples) : ""; }}};
}

std::vector<TextColumn> columns_of(const analysis::Summary& summary) {
  if (summary.by == GroupBy::kFunction) return function_columns(summary);
  const SummaryFields fields(summary);
  std::vector<TextColumn> columns;
  const auto add_time = [&](const char* heading, uint64_t SummaryRow::*field) {
    columns.push_back({heading, [field](const SummaryRow& row) { return format_duration(row.*field); }});
  };
  const auto add_sum = [&](const char* heading, auto format, auto figure) {
    columns.push_back({heading, [=](const SummaryRow& row) {
                         return (row.estimated ? "~" : "") + format(std::invoke(figure, row));
                       }});
  };
  if (!fields.is_sampled) columns.push_back(share_column(summary));
  if (!fields.is_sampled && summary.by != GroupBy::kLine) add_time("self", &SummaryRow::self_ns);
  add_sum("total", format_duration, &SummaryRow::total_ns);
  if (fields.has_directions) {
    add_time("forward", &SummaryRow::forward_ns);
    add_time("backward", &SummaryRow::backward_ns);
  }
  if (fields.has_device) add_time("device", &SummaryRow::device_ns);
  add_sum("count", format_count, &SummaryRow::count);
  if (summary.by == GroupBy::kClass) add_sum("modules", format_count, &SummaryRow::modules);
  if (fields.is_sampled)
    columns.push_back({"samples", [](const SummaryRow& row) { return format_count(row.samples); }});
  if (!fields.has_directions) add_time("mean", &SummaryRow::mean_ns);
  if (summary.by == GroupBy::kOperator || summary.by == GroupBy::kKernel) {
    add_time("min", &SummaryRow::min_ns);
    add_time("p50", &SummaryRow::p50_ns);
    add_time("p99", &SummaryRow::p99_ns);
    add_time("max", &SummaryRow::max_ns);
  } else if (fields.has_flops) {
    columns.push_back({"FLOP/s", flop_rate});
  }
  if (fields.has_memory) {
    columns.push_back({"allocated", [](const SummaryRow& row) { return format_size(row.allocated_bytes); }});
    columns.push_back({"net", [](const SummaryRow& row) { return format_signed_size(row.net_bytes); }});
  }
  if (fields.has_ranks) {
    add_sum("rank min", format_duration, [](const SummaryRow& row) { return row.ranks->min_ns; });
    add_sum("rank max", format_duration, [](const SummaryRow& row) { return row.ranks->max_ns; });
    columns.push_back({"on rank", [](const SummaryRow& row) { return std::to_string(row.ranks->slowest_rank); }});
  }
  return columns;
}

struct TextLine {
  const SummaryRow* row;
  std::string label;
};

std::string label_of(const SummaryRow& row, GroupBy by) {
  if (by == GroupBy::kFunction) return describe(analysis::CodeLocation{row.name, row.note, row.file, row.line});
  if (row.category == name_of(trace::Category::kScope)) return row.name + " (scope)";
  return by == GroupBy::kShape || row.note.empty() ? row.name : fmt::format("{} ({})", row.name, row.note);
}

// Returns the rows as an indented tree. Each module comes under its nearest ancestor that has a row.
std::vector<TextLine> module_tree(const analysis::Summary& summary) {
  std::map<std::string_view, std::vector<const SummaryRow*>> children{{"", {}}};
  for (const SummaryRow& row : summary.rows) children[row.name];
  for (const SummaryRow& row : summary.rows) {
    std::string_view parent = row.name;
    do {
      const size_t dot = parent.rfind('.');
      parent = parent.substr(0, dot == std::string_view::npos ? 0 : dot);
    } while (!children.contains(parent));
    children[parent].push_back(&row);
  }
  std::vector<TextLine> lines;
  const std::function<void(std::string_view, size_t)> add = [&](std::string_view parent, size_t depth) {
    std::vector<const SummaryRow*>& rows = children[parent];
    if (summary.sorted_by_self)
      std::stable_sort(rows.begin(), rows.end(), [](auto* a, auto* b) { return a->total_ns > b->total_ns; });
    for (const SummaryRow* row : rows) {
      lines.push_back({row, std::string(2 * depth, ' ') + label_of(*row, summary.by)});
      add(row->name, depth + 1);
    }
  };
  add("", 0);
  return lines;
}

std::vector<TextLine> lines_of(const analysis::Summary& summary) {
  if (summary.by == GroupBy::kModule) return module_tree(summary);
  std::vector<TextLine> lines;
  lines.reserve(summary.rows.size());
  for (const SummaryRow& row : summary.rows) lines.push_back({&row, label_of(row, summary.by)});
  return lines;
}

}  // namespace

std::string sampling_note(const analysis::Summary& summary) {
  if (!summary.sample) return {};
  const auto is_alike = [&](const trace::FileInfo& file_info) { return file_info.sample == summary.sample; };
  return fmt::format(
      "~ marks an estimate from a random sample: {}{:g}% of the operator calls, and every scope.\n"
      "The mean, min, max and percentiles are those of the sampled calls. Self time is unknown.\n"
      "A rare operator may be missing, and up to 15 of each thread's first calls are not sampled.\n"
      "An operator that runs inside another of the same name counts twice.\n",
      std::all_of(summary.file_infos.begin(), summary.file_infos.end(), is_alike) ? "" : "at least ",
      100 * *summary.sample);
}

std::string summary_text(const analysis::Summary& summary, size_t width) {
  if (summary.rows.empty()) return footer(summary);
  if (summary.by == GroupBy::kStep) return step_table_text(summary) + footer(summary);
  std::vector<TextColumn> columns = columns_of(summary);
  constexpr size_t kColumnWidth = 9;
  constexpr size_t kNameWidth = 32;
  for (const char* heading :
       {"min", "p50", "net", "rank min", "max", "allocated", "mean", "p99", "on rank", "rank max", "total"}) {
    if (width > 0 && kColumnWidth * columns.size() + kNameWidth > width &&
        !(summary.sample && heading == std::string("total")))
      std::erase_if(columns, [&](const TextColumn& column) { return column.heading == heading; });
  }
  // The name comes last, so that a long one wraps without moving the numbers.
  std::vector<Align> aligns(columns.size(), Align::kRight);
  aligns.push_back(Align::kLeft);
  Table table(aligns);
  const auto add_row = [&](std::string name, auto cell) {
    std::vector<std::string> cells(columns.size());
    std::transform(columns.begin(), columns.end(), cells.begin(), cell);
    cells.push_back(std::move(name));
    table.add_row(std::move(cells));
  };
  add_row("name", [](const TextColumn& column) { return column.heading; });
  for (const TextLine& line : lines_of(summary))
    add_row(line.label, [&](const TextColumn& column) { return column.cell(*line.row); });
  return table.text() + footer(summary) + (summary.memory.empty() ? "" : "\n" + memory_text(summary.memory));
}

std::string summary_json(const analysis::Summary& summary) { return summary_object(summary).text() + "\n"; }

JsonObject summary_object(const analysis::Summary& summary) {
  const SummaryFields fields(summary);
  std::vector<JsonObject> rows;
  rows.reserve(summary.rows.size());
  for (const SummaryRow& row : summary.rows) {
    JsonObject& object = rows.emplace_back();
    for (const SummaryField& field : fields.of(row))
      std::visit([&](auto value) { object.add(field.key, value); }, field.value);
    if (row.step) add_step_fields(*row.step, object);
  }
  const trace::FileInfo all = analysis::combine(summary.file_infos);
  auto json = JsonObject()
                  .add("dropped", all.dropped.total())
                  .add("overwritten", all.overwritten)
                  .add("complete", all.complete)
                  .add("rows", rows);
  add_shortcomings(json, summary.file_infos);
  if (summary.by == GroupBy::kStep) json.add("found_by", summary.steps.key());
  if (summary.sample) json.add("sample", *summary.sample);
  if (summary.by == GroupBy::kFunction)
    json.add("stack_samples", summary.stack_samples).add("torn_stacks", summary.torn_stacks);
  if (summary.has_allocations) json.add("memory", memory_json(summary.memory));
  return json;
}

}  // namespace opscope::exporters

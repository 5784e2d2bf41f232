#include "analysis/summary/sorting.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "base/failure.hpp"

namespace opscope::analysis {
namespace {

// It holds every 64-bit integer exactly, signed or not.
using Figure = long double;

struct Column {
  std::string_view name;
  Figure (*figure)(const SummaryRow& row);  // Null for a column that keeps the rows in their own order.
  std::string_view other_name{};
};

template <auto kField>
Figure field_of(const SummaryRow& row) {
  return static_cast<Figure>(row.*kField);
}

template <auto kField>
Figure spread_field_of(const SummaryRow& row) {
  return static_cast<Figure>(row.ranks.value_or(RankSpread{}).*kField);
}

constexpr std::array kColumns{
    Column{"self", field_of<&SummaryRow::self_ns>, "self_%"},
    Column{"total", field_of<&SummaryRow::total_ns>, "total_%"},
    Column{"count", field_of<&SummaryRow::count>},
    Column{"mean", field_of<&SummaryRow::mean_ns>},
    Column{"min", field_of<&SummaryRow::min_ns>},
    Column{"max", field_of<&SummaryRow::max_ns>},
    Column{"p50", field_of<&SummaryRow::p50_ns>},
    Column{"p99", field_of<&SummaryRow::p99_ns>},
    Column{"device", field_of<&SummaryRow::device_ns>},
    Column{"self_device", field_of<&SummaryRow::self_device_ns>},
    Column{"forward", field_of<&SummaryRow::forward_ns>},
    Column{"backward", field_of<&SummaryRow::backward_ns>},
    Column{"flops", field_of<&SummaryRow::flops>},
    Column{"flop/s", field_of<&SummaryRow::flops_per_second>, "flops_per_second"},
    Column{"allocated", field_of<&SummaryRow::allocated_bytes>},
    Column{"net", field_of<&SummaryRow::net_bytes>},
    Column{"samples", field_of<&SummaryRow::samples>},
    Column{"in_operators", field_of<&SummaryRow::in_operators_ns>},
    Column{"outside", [](const SummaryRow& row) { return static_cast<Figure>(row.total_ns - row.in_operators_ns); },
           "outside_operators"},
    Column{"waiting", field_of<&SummaryRow::waiting_ns>},
    Column{"modules", field_of<&SummaryRow::modules>},
    Column{"rank_min", spread_field_of<&RankSpread::min_ns>},
    Column{"rank_median", spread_field_of<&RankSpread::median_ns>},
    Column{"rank_max", spread_field_of<&RankSpread::max_ns>},
    Column{"on_rank", spread_field_of<&RankSpread::slowest_rank>, "slowest_rank"},
    Column{"host", [](const SummaryRow& row) { return static_cast<Figure>(row.step ? row.step->host_ns() : 0); }},
    Column{"start", [](const SummaryRow& row) { return -static_cast<Figure>(row.step ? row.step->step.begin_ns : 0); },
           "begin"},
    Column{"step", [](const SummaryRow& row) { return -static_cast<Figure>(row.step ? row.step->step.number : 0); }},
    Column{"process", nullptr, "rank"},
    Column{"name", nullptr}};

const Column& column_named(const std::string& given) {
  std::string name;
  for (const char c : given)
    name += c == ' ' || c == '-' ? '_' : static_cast<char>(std::tolower(static_cast<uint8_t>(c)));
  for (const std::string_view unit : {"_ns", "_bytes"}) {
    if (name.ends_with(unit)) name.resize(name.size() - unit.size());
  }
  for (const Column& column : kColumns) {
    if (name == column.name || (!name.empty() && name == column.other_name)) return column;
  }
  throw BadUsage("cannot sort by '{}'; choose from {}", given, fmt::join(sort_columns(), ", "));
}

}  // namespace

std::vector<std::string_view> sort_columns() {
  std::vector<std::string_view> names;
  names.reserve(kColumns.size());
  for (const Column& column : kColumns) names.push_back(column.name);
  return names;
}

void check_sort_column(const std::string& name) { column_named(name); }

void keep_largest(Summary& summary, const SummaryQuery& query) {
  const Column* column = &column_named(query.sort);
  // Without self times, the default order is by total time, or for steps their own.
  if (column->name == "self" && (summary.sample || summary.by == GroupBy::kStep)) {
    column = &column_named(summary.sample ? "total" : "name");
  }
  summary.sorted_by_self = column->name == "self";
  if (column->figure != nullptr) std::ranges::stable_sort(summary.rows, std::greater(), column->figure);
  if (query.top != 0 && query.top < summary.rows.size()) {
    summary.rows_left_out = summary.rows.size() - query.top;
    summary.rows.resize(query.top);
  }
}

}  // namespace opscope::analysis

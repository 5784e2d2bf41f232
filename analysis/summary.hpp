// Time per operator and scope. Use it from one thread at a time.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "trace/trace.hpp"

namespace opscope::analysis {

struct SummaryRow {
  std::string name;
  trace::Category category = trace::Category::kOperator;
  uint64_t count = 0;
  uint64_t cut = 0;       // Calls whose end was not seen. They count with the time that was.
  uint64_t total_ns = 0;  // A call inside another of the same name adds nothing.
  uint64_t self_ns = 0;
  uint64_t min_ns = 0;
  uint64_t max_ns = 0;
  uint64_t mean_ns = 0;
  uint64_t p50_ns = 0;
  uint64_t p99_ns = 0;
  uint64_t device_ns = 0;
};

struct SummaryQuery {
  std::string by = "op";
  std::string sort = "self";
  size_t top = 0;  // 0 keeps every row.

  // Throws BadUsage, with the valid choices.
  void check() const;
};

struct Summary {
  std::vector<SummaryRow> rows;
  size_t rows_left_out = 0;
  uint64_t self_ns = 0;  // Of all rows, those left out too.
  std::vector<trace::Report> reports;
};

std::vector<std::string_view> sort_columns();

Summary summarize(trace::Trace& trace, const SummaryQuery& query, const trace::Progress& progress = {});

}  // namespace opscope::analysis

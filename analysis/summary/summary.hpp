// Time per operator, shape, module, line or kernel. Use it from one thread at a time.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/memory/peaks.hpp"
#include "analysis/summary/grouping.hpp"
#include "trace/trace.hpp"

namespace opscope::analysis {

// A row's total time on each rank.
struct RankSpread {
  uint64_t min_ns;
  uint64_t median_ns;
  uint64_t max_ns;
  uint32_t slowest_rank;
};

// By module and line, a call is an outermost operator. A module's figures take in its submodules, but for those that
// are `self`, and those of single calls.
struct SummaryRow {
  std::string name;
  std::string category;
  std::string note;        // By shape, the operator. By module, the class. By line, the function.
  bool estimated = false;  // The count and the total are scaled up from a sample.
  uint64_t samples = 0;    // The calls that were recorded.
  uint64_t count = 0;
  uint64_t cut = 0;       // Calls whose end was not seen. They count with the time that was.
  uint64_t total_ns = 0;  // A call inside another of the same row adds nothing.
  uint64_t self_ns = 0;
  uint64_t min_ns = 0;
  uint64_t max_ns = 0;
  uint64_t mean_ns = 0;
  uint64_t p50_ns = 0;
  uint64_t p99_ns = 0;
  uint64_t forward_ns = 0;  // By module and line, these two add up to the total.
  uint64_t backward_ns = 0;

  uint64_t device_ns = 0;  // Like the rest below, it takes in what the calls inside it caused, unless it is `self`.
  uint64_t self_device_ns = 0;
  uint64_t flops = 0;
  uint64_t self_flops = 0;
  uint64_t bytes_moved = 0;
  uint64_t flops_per_second = 0;  // 0 if the work ran on a device whose time is unknown.
  uint64_t allocated_bytes = 0;
  int64_t net_bytes = 0;
  std::optional<RankSpread> ranks;

  // A pause lies on a track of its own, and is also part of the span that it interrupted. So it has no share of all.
  bool is_pause() const { return category == name_of(trace::Category::kGarbageCollection); }
};

struct SummaryQuery {
  std::string by = "op";
  std::string sort = "self";
  size_t top = 0;  // 0 keeps every row.

  // Throws BadUsage, with the valid choices.
  void check() const;
};

struct Summary {
  GroupBy by = GroupBy::kOperator;
  bool sorted_by_self = true;
  // The smallest share of operator calls that a file holds, if one is sampled. Self times are then unknown, and 0.
  std::optional<double> sample;
  std::vector<SummaryRow> rows;
  size_t rows_left_out = 0;
  uint64_t self_ns = 0;  // Of all rows, those left out too.
  bool has_device_work = false;
  bool has_allocations = false;
  std::vector<MemoryPeak> memory;
  std::vector<trace::FileInfo> file_infos;
};

std::vector<std::string_view> sort_columns();

Summary summarize(trace::Trace& trace, const SummaryQuery& query, const trace::Progress& progress = {});

}  // namespace opscope::analysis

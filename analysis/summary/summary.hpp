// The table of `opscope summary`: time per operator, shape, module, class, line, kernel, function or step.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/memory/peaks.hpp"
#include "analysis/step_words.hpp"
#include "analysis/summary/grouping.hpp"
#include "trace/trace.hpp"

namespace opscope::analysis {

// How a row's total time varies across ranks.
struct RankSpread {
  uint64_t min_ns;
  uint64_t median_ns;
  uint64_t max_ns;
  uint32_t slowest_rank;
};

struct StepRow {
  trace::Step step;
  uint32_t pid;
  std::optional<uint32_t> rank;

  uint64_t host_ns() const { return static_cast<uint64_t>(step.host.to_ns - step.host.from_ns); }
};

// When grouping by module, class or line, a call is an outermost operator. A module's figures include its submodules,
// except for the self_* figures and the statistics of single calls (min, max, mean and percentiles).
struct SummaryRow {
  std::string name;
  std::string category;
  std::string note;        // The operator of a shape, the class of a module or function, or the function of a line.
  bool estimated = false;  // The count and the total are scaled up from a sample.
  uint64_t samples = 0;    // The number of calls that were recorded.
  uint64_t count = 0;
  uint64_t cut = 0;       // Calls whose end was not seen. Each counts with the part that was seen.
  uint64_t total_ns = 0;  // Leaves out a call that lies inside another call of the same row.
  uint64_t self_ns = 0;
  uint64_t min_ns = 0;
  uint64_t max_ns = 0;
  uint64_t mean_ns = 0;
  uint64_t p50_ns = 0;
  uint64_t p99_ns = 0;
  uint64_t forward_ns =
      0;  // By module or line, these two add up to total_ns, or are 0 for work such as the optimizer's.
  uint64_t backward_ns = 0;

  // The figures below include nested calls, except for those named self_*.
  uint64_t device_ns = 0;
  uint64_t self_device_ns = 0;
  uint64_t flops = 0;
  uint64_t self_flops = 0;
  uint64_t bytes_moved = 0;
  uint64_t flops_per_second = 0;  // 0 if the work ran on a device whose time is unknown.
  uint64_t allocated_bytes = 0;
  int64_t net_bytes = 0;
  std::optional<RankSpread> ranks;
  uint64_t modules = 0;                 // By class only: how many modules the row has.
  std::shared_ptr<const StepRow> step;  // By step only.
  // By function only. A function's self time is that in which it was the innermost one, and includes its operators.
  std::string file;
  uint32_t line = 0;  // Where the function starts.
  uint64_t in_operators_ns = 0;
  uint64_t self_in_operators_ns = 0;
  uint64_t waiting_ns = 0;

  // A garbage collection lies on its own track, and its time is also part of the span that it interrupted. So its row
  // is left out of the total self time.
  bool is_pause() const { return category == name_of(trace::Category::kGarbageCollection); }
};

struct SummaryQuery {
  std::string by = "op";
  std::string sort = "self";
  size_t top = 0;  // 0 keeps every row.

  // Throws BadUsage, listing the valid choices, if `by` or `sort` is unknown.
  void check() const;
};

struct Summary {
  GroupBy by = GroupBy::kOperator;
  bool sorted_by_self = true;
  // Set if any file is sampled: the smallest share of operator calls that a file recorded. Self times are then unknown,
  // and given as 0.
  std::optional<double> sample;
  std::vector<SummaryRow> rows;
  size_t rows_left_out = 0;
  uint64_t self_ns = 0;        // The sum over all rows, including the rows left out.
  uint64_t stack_samples = 0;  // By function: how often the threads were sampled, and how many stacks were torn.
  uint64_t torn_stacks = 0;
  StepKind steps;  // By step.
  bool has_device_work = false;
  bool has_allocations = false;
  std::vector<MemoryPeak> memory;
  std::vector<trace::FileInfo> file_infos;
};

std::vector<std::string_view> sort_columns();

Summary summarize(trace::Trace& trace, const SummaryQuery& query, const trace::Progress& progress = {});

}  // namespace opscope::analysis

// Each row's self time in one run, as samples that show its noise. Use it from one thread at a time.
#pragma once

#include <map>
#include <vector>

#include "analysis/summary/grouping.hpp"
#include "trace/trace.hpp"

namespace opscope::analysis {

struct RowTimes {
  // For the row's first call in a step, its second and so on: the time in each sampled step that has that call. A
  // disturbance spoils the sum of nearly every step, but only a few of these. Each process has calls of its own.
  std::vector<std::vector<double>> calls_ns;
  uint64_t total_ns = 0;
  uint64_t calls = 0;
  std::vector<double> stretches_ns;  // The mean call, in each of some equally long stretches of its calls.
};

struct RunTimes {
  std::map<RowKey, RowTimes> rows;
  size_t steps = 0;  // Whole ones, which have spans. Of many, an even sample.
  std::vector<trace::FileInfo> file_infos;
};

RunTimes time_run(trace::Trace& trace, GroupBy by, const trace::Progress& progress);

}  // namespace opscope::analysis

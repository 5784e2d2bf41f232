// Measures each row's self time in one run for `opscope diff`. It keeps many samples per row, so that the diff can tell
// a change from noise.
#pragma once

#include <map>
#include <vector>

#include "analysis/summary/grouping.hpp"
#include "trace/trace.hpp"

namespace opscope::analysis {

struct RowTimes {
  // calls_ns[n] has the self time of the row's n-th call in a step, once for each sampled step that has an n-th call.
  // Calls are kept apart because a disturbance spoils the sum of nearly every step, but only a few single calls. Each
  // process has entries of its own.
  std::vector<std::vector<double>> calls_ns;
  uint64_t total_ns = 0;
  uint64_t calls = 0;
  // The samples for a run without steps. The row's calls are split into consecutive stretches with equal numbers of
  // calls, and this is the mean self time of a call in each stretch.
  std::vector<double> stretches_ns;
};

struct RunTimes {
  std::map<RowKey, RowTimes> rows;
  size_t steps = 0;  // The sampled steps that are complete and have spans. A long run is sampled at even intervals.
  std::vector<trace::FileInfo> file_infos;
};

RunTimes time_run(trace::Trace& trace, GroupBy by, const trace::Progress& progress);

}  // namespace opscope::analysis

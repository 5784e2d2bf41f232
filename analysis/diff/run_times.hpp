// Measures one run for `opscope diff`: its steps by the clock, and each row's part in them.
//
// Every steady step counts. To bound the memory, consecutive steps are added up in blocks, and the differences between
// the blocks show the noise.
#pragma once

#include <map>
#include <vector>

#include "analysis/summary/grouping.hpp"
#include "trace/trace.hpp"

namespace opscope::analysis {

// The rows that are no span's, and that make the others add up to the clock.
inline constexpr std::string_view kRestCategory = "rest";

struct RowTimes {
  std::vector<double> blocks_ns;  // The row's self time in each block.
  uint64_t calls = 0;
  // For a run without steps: the row's calls are split into consecutive stretches with equal numbers of calls, and this
  // is the mean self time of a call in each stretch.
  std::vector<double> stretches_ns;
};

struct RunTimes {
  std::vector<double> steps;     // The number of steps in each block. A run without steps is one block with one step.
  std::vector<double> clock_ns;  // Their time by the clock.
  std::vector<double> total_ns;  // The sum of the rows. That is the clock's time, except by kernel and in stats mode.
  std::map<RowKey, RowTimes> rows;
  bool has_spans = false;
  bool has_timeline = true;
  std::vector<trace::FileInfo> file_infos;
};

// `steps` has an entry for each process, or none to measure the whole run.
RunTimes time_run(trace::Trace& trace, GroupBy by, const std::vector<trace::Steps>& steps,
                  const trace::Progress& progress);

}  // namespace opscope::analysis

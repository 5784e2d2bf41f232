// `opscope diff`: compares the self time of each row in two runs, and tells real changes from noise.
//
// A row's typical time and its noise are estimated from the run's steps or, without steps, from stretches of the row's
// calls. The median change of all rows is treated as a drift in the machine's speed. A change is significant if it
// exceeds both the drift and the noise. docs/diff.md lists the thresholds.
#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "analysis/summary/grouping.hpp"
#include "trace/trace.hpp"

namespace opscope::analysis {

struct Change {
  uint64_t before_ns = 0;
  uint64_t after_ns = 0;
  bool significant = false;

  uint64_t size_ns() const { return std::max(before_ns, after_ns) - std::min(before_ns, after_ns); }
};

inline uint64_t whole_ns(double ns) { return static_cast<uint64_t>(std::min(std::round(ns), 0x1p63)); }

struct DiffRow {
  RowKey key;
  Change self;
};

struct Diff {
  std::vector<DiffRow> rows;  // Largest change first.
  Change total;
  // Python's functions, from samples. Their time includes that of the rows. By function, these are the rows instead.
  std::vector<DiffRow> functions;
  bool rows_are_functions = false;
  bool functions_are_per_step = false;
  // The numbers of steps compared. The times are per step, or, if both numbers are 0, for the whole runs.
  size_t steps_before = 0;
  size_t steps_after = 0;
  std::vector<trace::FileInfo> files_before;
  std::vector<trace::FileInfo> files_after;

  // Whether the total grew significantly, and by more than `share` (0.05 for 5%).
  bool is_slower_by(double share) const;
};

Diff diff(trace::Trace& before, trace::Trace& after, GroupBy by, const trace::Progress& progress = {});

}  // namespace opscope::analysis

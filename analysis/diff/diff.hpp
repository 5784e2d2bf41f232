// Compares two runs, and tells change from noise. docs/diff.md has the method. Use it from one thread at a time.
#pragma once

#include <string>
#include <vector>

#include "analysis/summary/grouping.hpp"
#include "trace/trace.hpp"

namespace opscope::analysis {

struct Change {
  uint64_t before_ns = 0;
  uint64_t after_ns = 0;
  bool significant = false;
};

struct DiffRow {
  RowKey key;
  Change self;
};

struct Diff {
  std::vector<DiffRow> rows;  // Largest change first.
  Change total;
  // If both are 0, the times are those of the whole runs. Else they are those of a typical step.
  size_t steps_before = 0;
  size_t steps_after = 0;
  std::vector<trace::FileInfo> files_before;
  std::vector<trace::FileInfo> files_after;

  // `share` is 0.05 for 5%.
  bool is_slower_by(double share) const;
};

Diff diff(trace::Trace& before, trace::Trace& after, GroupBy by, const trace::Progress& progress = {});

}  // namespace opscope::analysis

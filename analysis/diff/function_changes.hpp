// Compares the sampled time of each Python function in two runs. A function's time is that in which it was the
// innermost function of the user's own, with the libraries and operators that it called.
#pragma once

#include "analysis/diff/diff.hpp"

namespace opscope::analysis {

struct FunctionChanges {
  std::vector<DiffRow> rows;  // Largest change first. Empty unless both runs have Python stacks.
  // The whole steps of each run. Both are 0 if either run has fewer than two, and the times are then for the whole
  // runs.
  size_t steps_before = 0;
  size_t steps_after = 0;
};

FunctionChanges compare_functions(trace::Trace& before, trace::Trace& after);

}  // namespace opscope::analysis

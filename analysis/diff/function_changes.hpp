// Compares the sampled time of each Python function on two sides. A function's time is that in which it was the
// innermost function of the user's own, with the libraries and operators that it called.
#pragma once

#include "analysis/diff/diff.hpp"

namespace opscope::analysis {

struct FunctionTime {
  double ns = 0;
  double variance = 0;  // Of `ns`, from sampling.
};

// Functions are matched by name and file name, because the lines move when the code is edited.
using FunctionTimes = std::map<std::string, FunctionTime>;

// Adds the time in the run's steady steps, or if `steps` is empty, in the whole run.
void add_function_times(trace::Trace& trace, const std::vector<trace::Steps>& steps, FunctionTimes& times);

// The counts are what each side's times are divided by. Returns the largest change first, or nothing unless both sides
// have Python stacks.
std::vector<DiffRow> compare_functions(FunctionTimes old_times, double old_count, FunctionTimes new_times,
                                       double new_count);

}  // namespace opscope::analysis

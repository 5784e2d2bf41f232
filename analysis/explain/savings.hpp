// The part of `opscope explain` that needs a replay: the critical path, what fixing each finding would save, the table
// of collectives, and the findings about a busy device.
#pragma once

#include <vector>

#include "analysis/explain/explain.hpp"

namespace opscope::analysis {

// `steps` has the steps of each process. The rest of `explanation` must be filled in.
void add_savings(trace::Trace& trace, std::vector<trace::Steps> steps, const trace::Progress& progress,
                 Explanation& explanation);

}  // namespace opscope::analysis

// The table of `opscope summary --by step`: one row for each step of each process.
#pragma once

#include "analysis/summary/summary.hpp"

namespace opscope::analysis {

void tabulate_steps(trace::Trace& trace, const trace::Progress& progress, Summary& summary);

}  // namespace opscope::analysis

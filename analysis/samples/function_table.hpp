// The table of `opscope summary --by function`: sampled time by Python function, inside and outside operators.
#pragma once

#include "analysis/summary/summary.hpp"

namespace opscope::analysis {

// Fills in the summary's rows, sorted by name, and its file_infos. The time in which a thread only waits to be given
// work is left out, and so are all waits of a thread other than the main one that runs no operator.
void tabulate_functions(trace::Trace& trace, const trace::Progress& progress, Summary& summary);

// Adds a warning if some of the samples are lost.
void warn_of_missing_samples(const trace::Samples& samples, trace::FileInfo& file_info);
// Returns a sentence that says why a trace has no Python stacks, and how to get them.
std::string how_to_get_stacks(const trace::FileInfo& file_info);

}  // namespace opscope::analysis

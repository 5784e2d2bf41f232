// Reads a trace once, in bounded memory, and makes its TimelineIndex. Besides the trace's own tracks, the index has one
// for each process's steps, and those of its sampled Python functions.
#pragma once

#include <vector>

#include "analysis/view/timeline_index.hpp"
#include "trace/trace.hpp"

namespace opscope::analysis {

// Fills an empty index. The caller may add warnings, and then calls index.finish().
std::vector<trace::FileInfo> build_index(trace::Trace& trace, TimelineIndex& index, const trace::Progress& progress);

}  // namespace opscope::analysis

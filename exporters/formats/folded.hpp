// Writes folded stacks for flame graph tools: one line for each call stack, with its self time in nanoseconds.
#pragma once

#include <vector>

#include "exporters/output/output_file.hpp"
#include "trace/trace.hpp"

namespace opscope::exporters {

std::vector<trace::FileInfo> write_folded(trace::Trace& trace, OutputFile& out, const trace::Progress& progress);

}  // namespace opscope::exporters

// The `paddle` export format: the protobuf dump of Paddle's profiler. The dump is made of trees in which each message
// starts with its size, so each process is held in memory until it has been read completely.
#pragma once

#include <vector>

#include "exporters/output/output_file.hpp"
#include "trace/trace.hpp"

namespace opscope::exporters {

std::vector<trace::FileInfo> write_paddle(trace::Trace& trace, OutputFile& out, const trace::Progress& progress);

}  // namespace opscope::exporters

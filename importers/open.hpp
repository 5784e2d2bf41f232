// The entry point for reading: opens recordings, Chrome and Kineto traces, and Paddle dumps as one trace. To add a
// readable format, add a line to the table in open.cpp.
#pragma once

#include <string>
#include <vector>

#include "trace/trace.hpp"

namespace opscope::importers {

// Opens a file of any readable format. The format is detected from the file's content, not from its name.
extern const trace::Opener kAnyOpener;

trace::Trace open_trace(const std::vector<std::string>& inputs, const trace::Selection& selection = {});

}  // namespace opscope::importers

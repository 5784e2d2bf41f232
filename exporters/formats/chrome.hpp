// The `chrome` export format: Chrome's trace event JSON, with a begin (B) and an end (E) event for each span.
#pragma once

#include <vector>

#include "exporters/output/output_file.hpp"
#include "trace/trace.hpp"

namespace opscope::exporters {

std::vector<trace::FileInfo> write_chrome(trace::Trace& trace, OutputFile& out, const trace::Progress& progress);

}  // namespace opscope::exporters

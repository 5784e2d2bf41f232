// The `perfetto` export format: Perfetto's protobuf trace. It is written as a stream, and each name is stored once and
// then referred to by id.
#pragma once

#include <vector>

#include "exporters/output/output_file.hpp"
#include "trace/trace.hpp"

namespace opscope::exporters {

std::vector<trace::FileInfo> write_perfetto(trace::Trace& trace, OutputFile& out, const trace::Progress& progress);

}  // namespace opscope::exporters

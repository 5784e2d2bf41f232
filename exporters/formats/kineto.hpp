// The `kineto` export format: JSON as torch.profiler writes it, with one complete (X) event for each span, and with
// torch.profiler's categories and argument keys.
#pragma once

#include <vector>

#include "exporters/output/output_file.hpp"
#include "trace/trace.hpp"

namespace opscope::exporters {

std::vector<trace::FileInfo> write_kineto(trace::Trace& trace, OutputFile& out, const trace::Progress& progress);

}  // namespace opscope::exporters

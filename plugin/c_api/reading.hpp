// Helpers for the C functions that read a trace.
#pragma once

#include "trace/trace.hpp"

namespace opscope::plugin {

// The arguments are as opscope.h describes them.
trace::Trace open_part(const char* const* inputs, const char* const* part);

std::string warning_lines(const trace::Trace& trace, const std::vector<trace::FileInfo>& file_infos);

}  // namespace opscope::plugin

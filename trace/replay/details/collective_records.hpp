// Reads the record of a collective. Any thread may call it.
#pragma once

#include "recording/records.hpp"
#include "trace/recorded_names.hpp"
#include "trace/span_context.hpp"

namespace opscope::trace {

void read_collective(const recording::Record& record, const RecordedNames& names, SpanContext& context);

}  // namespace opscope::trace

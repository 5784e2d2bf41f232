// Reads the record of a collective. Any thread may call it.
#pragma once

#include "recording/format/records.hpp"
#include "trace/replay/details/span_context.hpp"
#include "trace/replay/recorded_names.hpp"

namespace opscope::trace {

void read_collective(const recording::Record& record, const RecordedNames& names, SpanContext& context);

}  // namespace opscope::trace

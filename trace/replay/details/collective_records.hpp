// Decodes the record that describes a collective (its name, group, ranks and size) into a span's details.
#pragma once

#include "recording/format/records.hpp"
#include "trace/replay/details/span_context.hpp"
#include "trace/replay/recorded_names.hpp"

namespace opscope::trace {

void read_collective(const recording::Record& record, const RecordedNames& names, SpanContext& context);

}  // namespace opscope::trace

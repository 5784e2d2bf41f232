// Describes a span for the page, as lines of "key: value".
#pragma once

#include <string>

#include "analysis/report/timeline_excerpt.hpp"
#include "analysis/view/timeline_index.hpp"
#include "trace/trace.hpp"

namespace opscope::exporters {

// A describer remembers one process's stacks, so each process needs a new one.
analysis::DescribeSpan new_span_describer();

// Reads a span of the index from its trace again, because the index has no shapes or stacks. Device work also gets
// the spans that launched it. Returns "" for a span that the trace does not have, such as a step.
std::string describe_indexed_span(trace::Trace& trace, const analysis::TimelineIndex& index,
                                  const analysis::PlacedBlock& span);

}  // namespace opscope::exporters

// Reads Chrome's trace event format, which is also what Kineto and torch.profiler write. Any thread may call it.
#pragma once

#include "importers/files/input.hpp"
#include "importers/table/event_table.hpp"

namespace opscope::importers {

// These only look ahead. The second tells a trace from other JSON by how it starts.
bool starts_as_json(Input& input);
bool starts_as_chrome_trace(Input& input);
// Whether it ends before that can be told, and starts as a trace could.
bool may_be_cut_chrome_trace(Input& input);

void read_chrome(Input& input, EventTable& table);

}  // namespace opscope::importers

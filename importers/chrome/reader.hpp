// Reads Chrome's trace event format, which Kineto and torch.profiler also write.
//
// The file is streamed one event at a time. Each event goes to the fast JSON scanner, and if that fails, to the
// forgiving parser. If both fail, the reader skips to the start of the next event and counts the skipped bytes as
// damaged.
#pragma once

#include "importers/files/input.hpp"
#include "importers/table/event_table.hpp"

namespace opscope::importers {

// These three tests consume no input. starts_as_chrome_trace() tells a trace from other JSON by the keys near its
// start.
bool starts_as_json(Input& input);
bool starts_as_chrome_trace(Input& input);
// Whether the file may be a trace that was cut short too early for starts_as_chrome_trace() to recognise it.
bool may_be_cut_chrome_trace(Input& input);

void read_chrome(Input& input, EventTable& table);

}  // namespace opscope::importers

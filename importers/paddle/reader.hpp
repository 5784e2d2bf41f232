// Reads the dump of Paddle's profiler: a NodeTreesProto of paddle/fluid/platform/profiler/dump/nodetree.proto. Any
// thread may call it.
#pragma once

#include "importers/files/input.hpp"
#include "importers/table/event_table.hpp"

namespace opscope::importers {

// Only looks ahead.
bool starts_as_paddle_dump(Input& input);

void read_paddle(Input& input, EventTable& table);

}  // namespace opscope::importers

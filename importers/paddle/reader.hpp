// Reads the dump that Paddle's profiler writes: a NodeTreesProto, defined in Paddle's
// paddle/fluid/platform/profiler/dump/nodetree.proto.
#pragma once

#include "importers/files/input.hpp"
#include "importers/table/event_table.hpp"

namespace opscope::importers {

// Consumes no input.
bool starts_as_paddle_dump(Input& input);

void read_paddle(Input& input, EventTable& table);

}  // namespace opscope::importers

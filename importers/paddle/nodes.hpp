// Converts the nodes of a Paddle dump into events of an EventTable. A node's fields become arguments, under the keys
// that torch.profiler uses where it has an equivalent.
#pragma once

#include "importers/paddle/proto_view.hpp"
#include "importers/table/event_table.hpp"

namespace opscope::importers {

// Adds a HostTraceEventNodeProto, with its runtime, device, memory and supplement nodes.
void add_paddle_node(EventTable& table, const ProtoView& node);

}  // namespace opscope::importers

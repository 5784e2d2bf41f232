// Adds the nodes of a Paddle dump's trees to a table, with their facts under torch.profiler's keys where it has one.
// Call it from the thread that fills the table.
#pragma once

#include "importers/paddle/proto_view.hpp"
#include "importers/table/event_table.hpp"

namespace opscope::importers {

// A HostTraceEventNodeProto, with its runtime, device, memory and supplement nodes.
void add_paddle_node(EventTable& table, const ProtoView& node);

}  // namespace opscope::importers

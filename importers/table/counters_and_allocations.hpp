// Sends a table's allocations and counters to a sink.
#pragma once

#include "importers/table/event_table.hpp"

namespace opscope::importers {

void send_allocation(const EventTable& table, const Event& event, int64_t ns, const trace::Track& track,
                     trace::Sink& sink);
// Each argument of a counter event is the value of a separate counter.
void send_counter_values(const EventTable& table, const Event& event, int64_t ns, trace::Sink& sink);

}  // namespace opscope::importers

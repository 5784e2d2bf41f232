// Recognizes device tracks that only their name tells from threads, such as MegEngine's "gpu0:0".
#pragma once

#include "importers/table/event_table.hpp"

namespace opscope::importers {

// Turns the spans of such rows into kernels, and their namesakes on threads into the operators that launched them. Call
// it before the tracks are described.
void find_plain_devices(EventTable& table);

}  // namespace opscope::importers

// Streams a finished table, track by track: the threads, and then the streams that they launched work on. Any thread
// may call it.
#pragma once

#include "importers/table/event_table.hpp"

namespace opscope::importers {

// The table's origin becomes `offset_ns`.
trace::FileInfo replay(const EventTable& table, trace::Sink& sink, int64_t offset_ns, const trace::Progress& progress);

}  // namespace opscope::importers

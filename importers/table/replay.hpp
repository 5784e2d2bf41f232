// Sends the events of a finished table, track by track: first the threads, then the streams that they launched work on.
#pragma once

#include "importers/table/event_table.hpp"

namespace opscope::importers {

// The table's origin becomes `offset_ns`. Each track stops at the end of `window`, but starts at its own first event,
// because backward operators take their modules from earlier forward ones.
trace::FileInfo replay(const EventTable& table, trace::Sink& sink, int64_t offset_ns, const trace::Window& window,
                       const trace::Progress& progress);

}  // namespace opscope::importers

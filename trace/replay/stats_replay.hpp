// Reads a recording made in stats mode, and sends the totals of each name to the sink. The totals are the recording's
// stored table, plus any chunks that had not been added to the table yet.
#pragma once

#include "trace/replay/replay.hpp"

namespace opscope::trace {

void replay_stats(recording::Reader& reader, Replay& replay);

}  // namespace opscope::trace

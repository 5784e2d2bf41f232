// Reads a stats recording: its stored table, and any chunks that had not been folded into it. Use it from one thread.
#pragma once

#include "trace/replay/replay.hpp"

namespace opscope::trace {

void replay_stats(recording::Reader& reader, Replay& replay);

}  // namespace opscope::trace

// Reads the chunks of a trace or flight recording that touch a window, and accounts for what is missing.
// Use it from one thread.
#pragma once

#include "trace/replay/replay.hpp"

namespace opscope::trace {

void replay_timeline(recording::Reader& reader, Replay& replay, const Window& window, const Progress& progress);

}  // namespace opscope::trace

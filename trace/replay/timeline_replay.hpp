// Reads the chunks of a trace or flight recording that touch the window, and counts the spans that are missing.
#pragma once

#include "trace/replay/replay.hpp"

namespace opscope::trace {

void replay_timeline(recording::Reader& reader, Replay& replay, const Progress& progress);

}  // namespace opscope::trace

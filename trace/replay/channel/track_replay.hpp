// Sends the spans on the tracers' own tracks, such as the kernels on each stream.
#pragma once

#include <vector>

#include "trace/replay/channel/channel_spans.hpp"

namespace opscope::trace {

// Call it after the threads have been sent. `launched` says, by ordinal, whether a span's launch was sent.
void replay_tracks(Replay& replay, ChannelReader& channel, ChannelSpans& spans, const std::vector<bool>& launched);

}  // namespace opscope::trace

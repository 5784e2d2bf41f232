// The index of one chunk of the channel: the range of time that its records cover, and the counts that a reader needs
// even if it skips the chunk. It is stored in the chunk block's summary, after the chunk header. docs/format.md
// specifies it; change the two together.
//
// The chunk header's own times cannot serve, because they say when the records were written, and tracers write late.
// The ranges are on the tracers' clocks, because only a reader can convert those to the trace's time.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "recording/format/layout.hpp"

namespace opscope::recording {

// The first and last reading of one clock among the chunk's begins, ends, launches and counter values.
struct ClockRange {
  int64_t first;
  int64_t last;
  uint32_t clock;
  uint32_t unused;
};

struct ChannelIndex {
  uint32_t spans = 0;              // Span records, well-formed or not.
  uint64_t lost_spans = 0;         // Those that tracers reported as lost, plus the span records that are malformed.
  std::vector<ClockRange> ranges;  // One for each clock that the chunk uses.
};

ChannelIndex index_channel_chunk(const Chunk& chunk);

// Returns the summary for any chunk's block: the chunk header and, for a chunk of the channel, the index.
std::string summary_of(const Chunk& chunk);
// Returns nothing if the summary has no index.
std::optional<ChannelIndex> read_channel_index(std::string_view summary);

}  // namespace opscope::recording

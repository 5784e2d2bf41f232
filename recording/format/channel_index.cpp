#include "recording/format/channel_index.hpp"

#include <algorithm>

#include "recording/format/records.hpp"
#include "recording/format/track_records.hpp"

namespace opscope::recording {
namespace {

// Followed by `ranges` ClockRanges.
struct StoredChannelIndex {
  uint32_t spans;
  uint32_t ranges;
  uint64_t lost_spans;
};

static_assert(sizeof(StoredChannelIndex) == 16 && sizeof(ClockRange) == 24);

// A chunk that uses more clocks is stored without an index, which keeps a summary small.
constexpr size_t kMaxStoredRanges = 64;

void extend_range(std::vector<ClockRange>& ranges, uint32_t clock, int64_t first, int64_t last) {
  const auto range = std::ranges::find(ranges, clock, &ClockRange::clock);
  if (range == ranges.end()) return ranges.push_back({first, last, clock, 0});
  range->first = std::min(range->first, first);
  range->last = std::max(range->last, last);
}

}  // namespace

ChannelIndex index_channel_chunk(const Chunk& chunk) {
  ChannelIndex index;
  for_each_record(chunk, [&](const Record& record) {
    if (record.kind == RecordKind::kTracerLoss) {
      index.lost_spans += std::min(record.payload[0], kMaxTracerLoss);
    } else if (record.kind == RecordKind::kCounter) {
      const auto counter = read_struct<CounterRecord>(record.bytes());
      extend_range(index.ranges, counter.clock, counter.time, counter.time);
    } else if (record.kind == RecordKind::kTrackSpan) {
      ++index.spans;
      const auto span = read_track_span(record.bytes());
      if (!span) return void(++index.lost_spans);
      extend_range(index.ranges, span->clock, span->begin, span->end);
      if (span->was_launched()) extend_range(index.ranges, span->launch_clock, span->launched, span->launched);
    }
  });
  return index;
}

std::string summary_of(const Chunk& chunk) {
  std::string summary(bytes_of(chunk.header));
  if (chunk.header.writer != kChannelWriter) return summary;
  const ChannelIndex index = index_channel_chunk(chunk);
  if (index.ranges.size() > kMaxStoredRanges) return summary;
  summary += bytes_of(StoredChannelIndex{index.spans, static_cast<uint32_t>(index.ranges.size()), index.lost_spans});
  for (const ClockRange& range : index.ranges) summary += bytes_of(range);
  return summary;
}

std::optional<ChannelIndex> read_channel_index(std::string_view summary) {
  if (summary.size() < sizeof(ChunkHeader) + sizeof(StoredChannelIndex)) return std::nullopt;
  const auto stored = read_struct<StoredChannelIndex>(summary.substr(sizeof(ChunkHeader)));
  summary.remove_prefix(sizeof(ChunkHeader) + sizeof stored);
  if (stored.ranges > summary.size() / sizeof(ClockRange) || stored.spans > kChunkWords) return std::nullopt;
  ChannelIndex index{stored.spans, std::min(stored.lost_spans, kMaxTracerLoss), {}};
  for (size_t at = 0; at < stored.ranges; ++at) {
    index.ranges.push_back(read_struct<ClockRange>(summary.substr(at * sizeof(ClockRange))));
  }
  return index;
}

}  // namespace opscope::recording

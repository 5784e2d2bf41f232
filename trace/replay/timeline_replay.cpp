#include "trace/replay/timeline_replay.hpp"

#include <algorithm>

#include "trace/replay/channel/launch_merger.hpp"
#include "trace/replay/channel/track_replay.hpp"
#include "trace/replay/thread_replay.hpp"

namespace opscope::trace {
namespace {

using recording::ChunkPlace;
using Tail = ThreadReplay::Tail;

// Takes up to `amount` off `count`, and leaves in `amount` what it could not take.
void deduct(uint64_t& count, uint64_t& amount) {
  const uint64_t taken = std::min(count, amount);
  count -= taken;
  amount -= taken;
}

// Gives each missing span a cause. The writer counted the spans that it could not store. Any others that are missing
// were stored, and damaged afterwards.
void account(Replay& replay, uint64_t spans_in_bad_chunks) {
  const recording::Contents& contents = replay.contents;
  const recording::Losses& losses = contents.losses;
  FileInfo& file_info = replay.file_info;
  Dropped& dropped = file_info.dropped;
  dropped.pool_empty = std::max(losses.pool_empty, replay.dropped_by_thread.spans);
  dropped.damaged = replay.lost_with_chunks.spans;
  uint64_t unwritten = losses.write_failed + losses.max_size;
  deduct(dropped.damaged, unwritten);
  uint64_t unread = spans_in_bad_chunks;
  if (contents.stop && contents.stop->chunks > contents.stored_chunks) {
    file_info.damaged_chunks += contents.stop->chunks - contents.stored_chunks;
    unread += excess(contents.stop->spans, contents.stored_spans);
  }
  dropped.damaged = std::max(dropped.damaged, unread);

  uint64_t recovered = replay.dropped_by_thread.recovered;
  deduct(dropped.pool_empty, recovered);
  recovered = replay.lost_with_chunks.recovered;
  for (uint64_t* count : {&dropped.write_failed, &dropped.max_size, &dropped.damaged}) deduct(*count, recovered);
}

uint64_t count_overwritten(Replay& replay, const ChannelReader& channel) {
  const Window& window = replay.window;
  if (replay.kept_from == 0 || window.from_ns >= replay.to_ns(replay.kept_from)) return 0;
  uint64_t spans = replay.contents.losses.overwritten;
  // This count is right only for a whole read, because a read of a window skips chunks that the file still has.
  const Missing& before = replay.before_first_chunk;
  // Spans that could not be written, and that no later gap explains, also precede the first chunk. They count as
  // dropped, and so not as overwritten.
  const recording::Losses& losses = replay.contents.losses;
  const uint64_t unwritten = excess(losses.write_failed + losses.max_size, replay.lost_with_chunks.spans);
  if (window.is_everything()) spans = excess(std::max(spans, excess(before.spans, unwritten)), before.recovered);
  return spans + channel.spans_too_old();
}

class TimelineReplay {
 public:
  TimelineReplay(recording::Reader& reader, Replay& replay, Sink& sink)
      : reader_(reader), replay_(replay), sink_(sink), window_(replay.window) {}

  // Calls done() for each chunk, read or not.
  void add(const recording::ThreadChunks& thread, const std::function<void()>& done) {
    const auto& chunks = thread.chunks;
    const uint64_t spans_before = replay_.file_info.spans;
    const size_t start = first_to_read(chunks);
    ThreadReplay thread_replay(replay_, sink_, thread);
    Tail tail = Tail::kUnread;
    bool jump = replay_.contents.is_latest_part;
    for (size_t at = 0; at < chunks.size(); ++at, done()) {
      // The first chunk past the window is read too, because it tells whether a gap reaches into the window.
      if (at > start && replay_.to_ns(chunks[at - 1].first) >= window_.to_ns) {
        tail = Tail::kUnread;
        continue;
      }
      if (at < start && !detaches_into_window(chunks[at])) {
        jump = true;
        continue;
      }
      const recording::Chunk* chunk = reader_.read_chunk(chunks[at]);
      if (chunk != nullptr) {
        thread_replay.add(*chunk, jump);
        jump = false;
      } else {
        ++replay_.file_info.damaged_chunks;
        spans_in_bad_chunks_ += chunks[at].spans;
      }
      tail = chunk == nullptr ? Tail::kLost : tail_after(chunks[at]);
    }
    thread_replay.finish(tail);
    if (replay_.file_info.spans > spans_before) ++replay_.file_info.threads;
  }

  uint64_t spans_in_bad_chunks() const { return spans_in_bad_chunks_; }

 private:
  static Tail tail_after(const ChunkPlace& place) {
    if ((place.flags & recording::kSealed) == 0) return Tail::kWriting;
    return (place.flags & recording::kFinal) != 0 ? Tail::kNone : Tail::kLost;
  }

  size_t first_to_read(const std::vector<ChunkPlace>& chunks) {
    size_t start = 0;
    for (size_t at = 1; at < chunks.size() && replay_.to_ns(chunks[at].first) < window_.from_ns; ++at) {
      if (chunks[at].restates_all) start = at;
    }
    return start;
  }

  // Later chunks do not list a detached span as open. So if one reaches the window, the chunk that detached it is read.
  bool detaches_into_window(const ChunkPlace& place) {
    const auto* chunk = (place.flags & recording::kHasDetached) != 0 ? reader_.read_chunk(place) : nullptr;
    bool reaches = false;
    if (chunk == nullptr) return reaches;
    for_each_record(*chunk, [&](const recording::Record& record) {
      const auto* span =
          record.kind == recording::RecordKind::kDetach ? replay_.detached.find(record.payload[0]) : nullptr;
      reaches = reaches || (span != nullptr && (span->end == 0 || replay_.to_ns(span->end) > window_.from_ns));
    });
    return reaches;
  }

  recording::Reader& reader_;
  Replay& replay_;
  Sink& sink_;
  const Window& window_;
  uint64_t spans_in_bad_chunks_ = 0;
};

}  // namespace

void replay_timeline(recording::Reader& reader, Replay& replay, const Progress& progress) {
  size_t chunks = 0;
  for (const auto& [number, thread] : replay.contents.threads) chunks += thread.chunks.size();
  size_t done = 0;
  ChannelReader channel(reader, replay);
  ChannelSpans spans(replay);
  std::optional<LaunchMerger> merger;
  if (!channel.tids().empty()) merger.emplace(replay, channel, spans);
  TimelineReplay timeline(reader, replay, merger ? *merger : replay.sink);
  for (const auto& [number, thread] : replay.contents.threads) {
    if (thread.chunks.empty()) continue;
    timeline.add(thread, [&] {
      if (progress) progress(static_cast<double>(++done) / static_cast<double>(chunks));
    });
  }
  replay_tracks(replay, channel, spans, merger ? merger->finish() : std::vector<bool>());
  account(replay, timeline.spans_in_bad_chunks() + channel.spans_in_bad_chunks());
  replay.file_info.overwritten = count_overwritten(replay, channel);
}

}  // namespace opscope::trace

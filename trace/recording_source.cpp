#include "trace/recording_source.hpp"

#include <algorithm>

#include "recording/failure.hpp"
#include "recording/reader.hpp"
#include "trace/thread_replay.hpp"

namespace opscope::trace {
namespace {

// Takes up to `amount` off `count`, and leaves in `amount` what it could not take.
void deduct(uint64_t& count, uint64_t& amount) {
  const uint64_t taken = std::min(count, amount);
  count -= taken;
  amount -= taken;
}

// The writer's totals give the causes. What is missing beyond them was stored, and then damaged.
Dropped count_dropped(const Replay& replay, uint64_t spans_in_intact_chunks) {
  const recording::Contents& contents = replay.contents;
  const recording::Losses& losses = contents.losses;
  Dropped dropped{std::max(losses.pool_empty, replay.dropped_by_thread.spans), losses.write_failed, losses.max_size,
                  losses.too_deep, replay.lost_with_chunks.spans};
  uint64_t unwritten = losses.write_failed + losses.max_size;
  deduct(dropped.damaged, unwritten);
  uint64_t unread = contents.stop ? contents.stop->spans : contents.stored_spans;
  deduct(unread, spans_in_intact_chunks);
  dropped.damaged = std::max(dropped.damaged, unread);

  uint64_t recovered = replay.dropped_by_thread.recovered;
  deduct(dropped.pool_empty, recovered);
  recovered = replay.lost_with_chunks.recovered;
  for (uint64_t* count : {&dropped.write_failed, &dropped.max_size, &dropped.damaged}) deduct(*count, recovered);
  return dropped;
}

class RecordingSource : public Source {
 public:
  explicit RecordingSource(const std::string& path) : path_(path), reader_(path), timebase_(reader_.contents().clock) {
    if (!timebase_) {
      throw Failure("{}: cut short or damaged so that its clock is unknown; copy the file again", path);
    }
    reader_.rest();
  }

  Process process() const override {
    const auto& metadata = reader_.contents().metadata;
    const auto program = metadata.find("program");
    return {reader_.contents().header.pid, program != metadata.end() ? program->second : "process"};
  }

  int64_t start_wall_ns() const override { return timebase_.start_wall_ns(); }

  Report read(Sink& sink, int64_t offset_ns, const Progress& progress) override {
    const recording::Contents& contents = reader_.contents();
    Report report = describe();
    const DetachedSpans detached(reader_);
    RecordedNames names(contents);
    Replay replay{contents, detached, names, timebase_, sink, report, offset_ns, last_moment()};

    size_t chunks = 0;
    for (const auto& [number, thread] : contents.threads) chunks += thread.chunks.size();
    size_t done = 0;
    uint64_t spans_in_intact_chunks = 0;
    for (const auto& [number, thread] : contents.threads) {
      if (thread.chunks.empty()) continue;
      const uint64_t spans_before = report.spans;
      ThreadReplay thread_replay(replay, thread);
      const recording::Chunk* chunk = nullptr;
      for (const recording::ChunkPlace& place : thread.chunks) {
        chunk = reader_.read_chunk(place);
        if (chunk != nullptr) {
          thread_replay.add(*chunk);
          if (!place.live) spans_in_intact_chunks += chunk->header.spans;
        } else {
          ++report.damaged_chunks;
        }
        if (progress) progress(static_cast<double>(++done) / static_cast<double>(chunks));
      }
      thread_replay.finish(chunk == nullptr);
      if (report.spans > spans_before) ++report.threads;
    }
    reader_.rest();

    if (contents.stop && contents.stop->chunks > contents.stored_chunks) {
      report.damaged_chunks += contents.stop->chunks - contents.stored_chunks;
    }
    report.dropped = count_dropped(replay, spans_in_intact_chunks);
    report.duration_ns = timebase_.to_ns(replay.end);
    return report;
  }

 private:
  Report describe() const {
    const recording::Contents& contents = reader_.contents();
    Report report;
    report.path = path_;
    report.format = "opscope";
    report.version = contents.header.version;
    report.pid = contents.header.pid;
    report.size_bytes = contents.file_size;
    report.metadata = contents.metadata;
    report.damaged_bytes = contents.damaged_bytes;
    report.complete = contents.stop.has_value();
    report.being_written = contents.being_written;
    report.has_side_file = contents.has_side_file;
    return report;
  }

  recording::Ticks last_moment() {
    const recording::Contents& contents = reader_.contents();
    if (contents.stop) return contents.stop->ticks;
    recording::Ticks last = timebase_.last_ticks();
    for (const auto& [number, thread] : contents.threads) {
      if (const auto* chunk = thread.chunks.empty() ? nullptr : reader_.read_chunk(thread.chunks.back())) {
        for_each_record(*chunk, [&](const recording::Record& record) { last = std::max(last, record.ticks); });
      }
    }
    return last;
  }

  std::string path_;
  recording::Reader reader_;
  Timebase timebase_;
};

}  // namespace

std::unique_ptr<Source> open_recording(const std::string& path) { return std::make_unique<RecordingSource>(path); }

}  // namespace opscope::trace

// Reads the spans in a recording's channel, in order of the trace's time. Use it from one thread.
//
// Tracers write late and out of order, and the channel can be far larger than memory. So a first pass notes where each
// chunk's spans start, and a stream holds only the chunks that its present moment reaches.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "recording/format/track_records.hpp"
#include "trace/clocks/device_clock.hpp"
#include "trace/replay/replay.hpp"

namespace opscope::trace {

struct ChannelSpan {
  recording::TrackSpan record;
  std::string tail;
  uint64_t ordinal;  // Counts the channel's spans from 1.
  int64_t begin_ns;
  int64_t end_ns;
  int64_t launch_ns;

  bool is_call() const { return record.track == 0; }
  Category category() const;
  Launch launch() const;
};

class ChannelReader {
 public:
  // Sends the samples on the way, and accounts for the spans that cannot be read or placed.
  ChannelReader(recording::Reader& reader, Replay& replay);

  class Stream {
   public:
    // With a tid, that thread's calls and launches. With 0, the spans on tracks.
    Stream(ChannelReader& channel, uint32_t tid);

    // When the next span begins or was launched, or Window::kNoEnd.
    int64_t next_ns();
    ChannelSpan take();

   private:
    bool is_later(const ChannelSpan& a, const ChannelSpan& b) const;

    ChannelReader& channel_;
    uint32_t tid_;
    size_t chunks_read_ = 0;
    std::vector<ChannelSpan> heap_;
  };

  std::vector<uint32_t> tids() const;
  uint64_t span_count() const { return first_ordinals_.back(); }
  uint64_t spans_in_bad_chunks() const { return spans_in_bad_chunks_; }
  // Those from before the part that a ring keeps of the threads.
  uint64_t spans_too_old() const { return spans_too_old_; }

 private:
  struct Start {
    int64_t ns;
    size_t chunk;
    bool operator<(const Start& other) const { return ns < other.ns; }
  };

  static std::optional<int64_t> time_in_stream(const ChannelSpan& span, uint32_t tid);
  std::optional<int64_t> to_ns(uint32_t clock, int64_t time);
  std::optional<ChannelSpan> decode(const recording::Record& record, uint64_t ordinal);
  void read_clocks();
  void index_chunk(size_t index);
  void index_span(const ChannelSpan& span, size_t chunk);
  void send_counter(const recording::Record& record);

  recording::Reader& reader_;
  Replay& replay_;
  std::unique_ptr<recording::Chunk> room_ = std::make_unique<recording::Chunk>();
  std::map<uint32_t, DeviceClock> clocks_;
  int64_t kept_from_ns_;
  std::vector<uint64_t> first_ordinals_{0};        // The spans before each chunk, and at the end, all of them.
  std::map<uint32_t, std::vector<Start>> starts_;  // By stream.
  uint64_t spans_in_bad_chunks_ = 0;
  uint64_t spans_too_old_ = 0;
  std::optional<int64_t> clock_error_ns_;
};

}  // namespace opscope::trace

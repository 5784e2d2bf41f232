// Reads the spans in a recording's channel, sorted by the trace's time.
//
// Tracers write late and out of order, and the channel can be far larger than memory. So a first pass notes the
// earliest span of each chunk, and a Stream then loads a chunk only when it reaches that time. The first pass skips the
// chunks whose index shows that they lie outside the window.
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
  uint64_t ordinal;  // Numbers the channel's spans from 1. It is the id of the span's launch.
  int64_t begin_ns;
  int64_t end_ns;
  int64_t launch_ns;

  bool is_call() const { return record.track == 0; }
  Category category() const;
  Launch launch() const;
};

class ChannelReader {
 public:
  // Makes the first pass. That also sends the counter values, and counts the spans that cannot be read or given a time.
  ChannelReader(recording::Reader& reader, Replay& replay);

  class Stream {
   public:
    // Streams the calls and launches of thread `tid`. With a `tid` of 0, streams the spans on the tracers' own tracks.
    Stream(ChannelReader& channel, uint32_t tid);

    // Returns when the next span begins or was launched, or Window::kNoEnd if there is none.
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
  // Spans that ended before the oldest thread records that the ring still has.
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
  bool lies_outside_window(const recording::ChannelIndex& index);
  bool skip_chunk(const recording::ChunkPlace& place);
  void scan_chunk(size_t index);
  void note_span(const ChannelSpan& span, size_t chunk);
  void send_counter(const recording::Record& record);

  recording::Reader& reader_;
  Replay& replay_;
  std::unique_ptr<recording::Chunk> room_ = std::make_unique<recording::Chunk>();
  std::map<uint32_t, DeviceClock> clocks_;
  int64_t kept_from_ns_;
  std::vector<uint64_t> first_ordinals_{0};        // The number of spans before each chunk, then the total.
  std::map<uint32_t, std::vector<Start>> starts_;  // By the tid of the Stream.
  uint64_t spans_in_bad_chunks_ = 0;
  uint64_t spans_too_old_ = 0;
  std::optional<int64_t> clock_error_ns_;
};

}  // namespace opscope::trace

// Converts the times in CUPTI's records to the host's ticks. Use it from one thread.
//
// CUPTI can be given a clock, but it cannot be made to give that up, so every later client would get ticks for
// nanoseconds. And from CUDA 12.6 Update 2 to 13.0, each time that it is given one costs a kernel of every later
// profile. So opscope finds out which of the host's clocks CUPTI reads, and reads that one beside its own.
#pragma once

#include <cstdint>
#include <deque>

#include "hooks/device/cupti/library.hpp"
#include "recording/format/clock.hpp"

namespace opscope::hooks::cupti {

struct ClockSource {
  uint64_t (*read)() noexcept = nullptr;  // Null if CUPTI's times are ticks already.
  bool can_be_set = false;                // If so, it counts nanoseconds.
};

// Before any kind of record is enabled. Only if an earlier client left an unknown clock does it give CUPTI ours.
ClockSource find_clock_source(const Library& library);

// Interpolates between readings of two clocks. It keeps the first and the latest few thousand.
class ClockMap {
 public:
  void tie(uint64_t time, recording::Ticks ticks);
  // Forgets the readings, and gives no ticks for a time before the next one.
  void cut();
  // 0 if there are none for that time.
  recording::Ticks to_ticks(uint64_t time) const;

 private:
  struct Reading {
    uint64_t time;
    recording::Ticks ticks;
  };

  static double rate_between(const Reading& first, const Reading& second);

  std::deque<Reading> readings_;
  double ticks_per_unit_ = 1;  // Over all the readings.
  bool is_cut_ = false;
};

class Clock {
 public:
  explicit Clock(ClockSource source);

  // Before each batch of records, and every quarter of a second. Returns false if the clock was set since the last
  // time, which leaves everything before this moment without a time.
  bool read();
  recording::Ticks to_ticks(uint64_t time) const { return source_.read != nullptr ? map_.to_ticks(time) : time; }

 private:
  struct Sample {
    uint64_t time;
    recording::Ticks ticks;
    int64_t offset_ns;  // From the monotonic clock, which is slewed alike but never set.
  };

  Sample sample() const;

  const ClockSource source_;
  ClockMap map_;
  int64_t offset_ns_ = 0;
};

}  // namespace opscope::hooks::cupti

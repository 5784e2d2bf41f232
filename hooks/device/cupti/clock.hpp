// Converts the times in CUPTI's records to the host's ticks. opscope finds out which of the host's clocks CUPTI reads,
// samples that clock together with its own, and interpolates.
//
// CUPTI can be given a clock instead, but that has two faults. It cannot be undone, so every later client would get
// ticks where it expects nanoseconds. And from CUDA 12.6 Update 2 to 13.0, each such call gives one more kernel a wrong
// time at the start of every later profile.
#pragma once

#include <cstdint>
#include <deque>

#include "hooks/device/cupti/library.hpp"
#include "recording/format/clock.hpp"

namespace opscope::hooks::cupti {

struct ClockSource {
  uint64_t (*read)() noexcept = nullptr;  // Null if CUPTI's times are ticks already.
  bool can_be_set = false;  // Whether the clock can jump, as the wall clock can. If so, it counts nanoseconds.
};

// Finds the clock that CUPTI reads. Call it before enabling any kind of record. It gives CUPTI our clock only if an
// earlier client has left an unknown one.
ClockSource find_clock_source(const Library& library);

// Interpolates between paired readings of two clocks. It keeps the first pair and the latest few thousand.
class ClockMap {
 public:
  // Adds a pair of readings that were taken at the same moment.
  void tie(uint64_t time, recording::Ticks ticks);
  // Forgets all the readings. Times before the next reading can then no longer be converted.
  void cut();
  // Returns 0 if the time cannot be converted.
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

  // Samples the two clocks. Call it before each batch of records, and every quarter of a second. Returns false if
  // CUPTI's clock has jumped since the previous call; times before this moment can then no longer be converted.
  bool read();
  recording::Ticks to_ticks(uint64_t time) const { return source_.read != nullptr ? map_.to_ticks(time) : time; }

 private:
  struct Sample {
    uint64_t time;
    recording::Ticks ticks;
    int64_t offset_ns;  // The offset from the monotonic clock, which is slewed in the same way but never jumps.
  };

  Sample sample() const;

  const ClockSource source_;
  ClockMap map_;
  int64_t offset_ns_ = 0;
};

}  // namespace opscope::hooks::cupti

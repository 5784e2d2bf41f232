// Converts a recording's clock ticks to nanoseconds.
//
// A recording holds clock snapshots, each of which pairs a tick count with the system's time. Ticks between two
// snapshots are interpolated linearly. Ticks after the last snapshot use the average rate of the whole recording.
#pragma once

#include <algorithm>
#include <vector>

#include "recording/format/clock.hpp"

namespace opscope::trace {

class Timebase {
 public:
  explicit Timebase(std::vector<recording::ClockSnapshot> snapshots);

  // False if there are fewer than two distinct snapshots. No other method may be called in that case.
  explicit operator bool() const { return snapshots_.size() >= 2; }
  int64_t start_wall_ns() const { return snapshots_.front().wall_ns; }
  recording::Ticks last_ticks() const { return snapshots_.back().ticks; }

  // Converts a duration whose position in time is unknown, at the average rate of the whole recording.
  uint64_t length_ns(recording::Ticks ticks) const;

  // Converts a time of the monotonic clock to nanoseconds since the first snapshot.
  int64_t from_monotonic(int64_t monotonic_ns) const;

  // Returns the nanoseconds since the first snapshot, or 0 for earlier ticks.
  int64_t to_ns(recording::Ticks ticks) {
    if (ticks - from_ticks_ >= length_ticks_) [[unlikely]] {
      if (ticks < snapshots_.front().ticks) return 0;
      seek(ticks);
    }
    return static_cast<int64_t>(std::min(from_ns_ + static_cast<double>(ticks - from_ticks_) * ns_per_tick_, kMaxNs));
  }

 private:
  static constexpr double kMaxNs = 0x1p60;  // Caps the results, so that a damaged file cannot cause an overflow.

  [[gnu::cold, gnu::noinline]] void seek(recording::Ticks ticks);

  std::vector<recording::ClockSnapshot> snapshots_;
  recording::Ticks from_ticks_ = 0;
  recording::Ticks length_ticks_ = 0;
  double from_ns_ = 0;
  double ns_per_tick_ = 0;
};

}  // namespace opscope::trace

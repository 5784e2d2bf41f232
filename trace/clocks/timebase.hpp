// Turns a recording's ticks into nanoseconds. Use it from one thread at a time.
#pragma once

#include <algorithm>
#include <vector>

#include "recording/format/clock.hpp"

namespace opscope::trace {

// Interpolates between clock snapshots, and beyond the outermost ones uses the rate of the whole recording.
class Timebase {
 public:
  explicit Timebase(std::vector<recording::ClockSnapshot> snapshots);

  // False without two distinct snapshots. Nothing below may then be used.
  explicit operator bool() const { return snapshots_.size() >= 2; }
  int64_t start_wall_ns() const { return snapshots_.front().wall_ns; }
  recording::Ticks last_ticks() const { return snapshots_.back().ticks; }

  // For a length of time that has no place: at the rate of the whole recording.
  uint64_t length_ns(recording::Ticks ticks) const;

  // From the first snapshot too.
  int64_t from_monotonic(int64_t monotonic_ns) const;

  // From the first snapshot, and never negative.
  int64_t to_ns(recording::Ticks ticks) {
    if (ticks - from_ticks_ >= length_ticks_) [[unlikely]] {
      if (ticks < snapshots_.front().ticks) return 0;
      seek(ticks);
    }
    return static_cast<int64_t>(std::min(from_ns_ + static_cast<double>(ticks - from_ticks_) * ns_per_tick_, kMaxNs));
  }

 private:
  static constexpr double kMaxNs = 0x1p60;  // Keeps nonsense in a damaged file from overflowing.

  [[gnu::cold, gnu::noinline]] void seek(recording::Ticks ticks);

  std::vector<recording::ClockSnapshot> snapshots_;
  recording::Ticks from_ticks_ = 0;
  recording::Ticks length_ticks_ = 0;
  double from_ns_ = 0;
  double ns_per_tick_ = 0;
};

}  // namespace opscope::trace

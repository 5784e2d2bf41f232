// Tracks whether a CUDA graph capture is in progress, from the records of the calls that begin and end captures.
#pragma once

#include <cstdint>
#include <map>

namespace opscope::hooks::cupti {

class Captures {
 public:
  // Notes a call that begins or ends a capture. The calls may be noted in any order.
  void note(uint64_t ticks, bool begins) {
    latest_.emplace(ticks, begins);
    if (latest_.size() <= kMaxKept) return;
    open_before_ = after(open_before_, latest_.begin()->second);
    latest_.erase(latest_.begin());
  }

  bool is_any_open() const {
    uint64_t open = open_before_;
    for (const auto& [ticks, begins] : latest_) open = after(open, begins);
    return open > 0;
  }

 private:
  static constexpr size_t kMaxKept = 4096;

  // Returns the count of open captures after one call. It never goes below 0, so that the end of a capture that began
  // before tracing cannot cancel the next begin.
  static uint64_t after(uint64_t open, bool begins) { return begins ? open + 1 : open - (open > 0 ? 1 : 0); }

  std::multimap<uint64_t, bool> latest_;
  uint64_t open_before_ = 0;
};

}  // namespace opscope::hooks::cupti

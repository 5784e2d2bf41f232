// Reads CLOCK_MONOTONIC, whose times can be compared among all processes on a host.
#pragma once

#include <cstdint>
#include <ctime>

namespace opscope {

inline int64_t clock_ns(clockid_t clock) noexcept {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

inline int64_t monotonic_ns() noexcept { return clock_ns(CLOCK_MONOTONIC); }

}  // namespace opscope

// Reads CLOCK_MONOTONIC, whose times can be compared among all processes on a host.
#pragma once

#include <cstdint>
#include <ctime>

namespace opscope {

inline int64_t monotonic_ns() noexcept {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

}  // namespace opscope

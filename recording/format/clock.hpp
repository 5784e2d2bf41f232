// The host clock. Records carry raw ticks, which are cheap to read, and clock snapshots let a reader convert ticks to
// real time. Any thread may call these functions.
#pragma once

#include <atomic>
#include <cstdint>

#include "base/monotonic_clock.hpp"

namespace opscope::recording {

using Ticks = uint64_t;

struct ClockSnapshot {
  Ticks ticks;
  int64_t monotonic_ns;
  int64_t wall_ns;
};

// Whether ticks come from the processor's counter; if not, they are monotonic nanoseconds. choose_clock() sets it
// before any tracer runs, and always to the same value, so relaxed order is enough.
inline std::atomic<bool> ticks_from_counter{false};

// Selects the source of ticks and returns its name. The source is the processor's counter if the kernel uses that
// counter as its own clock and OPSCOPE_CLOCK is not "monotonic". Otherwise it is CLOCK_MONOTONIC.
const char* choose_clock();

using opscope::monotonic_ns;

// Reads the processor's counter. The result counts as ticks only if ticks_from_counter is set.
inline Ticks read_counter() noexcept {
  Ticks ticks = 0;
#if defined(__x86_64__)
  ticks = __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
  asm volatile("mrs %0, cntvct_el0" : "=r"(ticks));
#endif
  return ticks;
}

inline Ticks read_ticks() noexcept {
  if (ticks_from_counter.load(std::memory_order_relaxed)) [[likely]] {
    return read_counter();
  }
  return static_cast<Ticks>(monotonic_ns());
}

ClockSnapshot take_clock_snapshot() noexcept;

}  // namespace opscope::recording

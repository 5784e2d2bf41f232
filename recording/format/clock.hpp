// The host clock: raw ticks for records, and snapshots that tie ticks to real time. Any thread may read it.
#pragma once

#include <atomic>
#include <cstdint>

namespace opscope::recording {

using Ticks = uint64_t;

struct ClockSnapshot {
  Ticks ticks;
  int64_t monotonic_ns;
  int64_t wall_ns;
};

// Set by choose_clock() before any tracer runs, and the same every time, so relaxed order is enough.
inline std::atomic<bool> ticks_from_counter{false};

// Takes the processor's counter if the kernel trusts it and OPSCOPE_CLOCK is not "monotonic". Returns its name.
const char* choose_clock();

int64_t monotonic_ns() noexcept;

// Only where ticks_from_counter is set.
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

#include "recording/format/clock.hpp"

#include <ctime>
#include <limits>

#include "base/environment.hpp"
#include "base/file.hpp"

namespace opscope::recording {
namespace {

#if defined(__x86_64__)
constexpr const char* kCounter = "tsc";
#elif defined(__aarch64__)
constexpr const char* kCounter = "arch_sys_counter";
#else
constexpr const char* kCounter = "none";
#endif

int64_t read_ns(clockid_t clock) noexcept {
  timespec now{};
  clock_gettime(clock, &now);
  return int64_t{now.tv_sec} * 1'000'000'000 + now.tv_nsec;
}

bool counter_is_usable() {
  if (environment_variable("OPSCOPE_CLOCK") == "monotonic") return false;
  return read_small_file("/sys/devices/system/clocksource/clocksource0/current_clocksource") ==
         std::string(kCounter) + "\n";
}

}  // namespace

const char* choose_clock() {
  static const bool counter = counter_is_usable();
  ticks_from_counter.store(counter, std::memory_order_relaxed);
  return counter ? kCounter : "monotonic";
}

ClockSnapshot take_clock_snapshot() noexcept {
  // An interrupt between the reads would skew the pair, so keep the tightest of several tries.
  ClockSnapshot best{};
  Ticks tightest = std::numeric_limits<Ticks>::max();
  for (int attempt = 0; attempt < 8; ++attempt) {
    const Ticks before = read_ticks();
    const int64_t monotonic = monotonic_ns();
    const Ticks between = read_ticks();
    const int64_t wall = read_ns(CLOCK_REALTIME);
    const Ticks width = read_ticks() - before;
    if (width < tightest) {
      tightest = width;
      best = {before + (between - before) / 2, monotonic, wall};
    }
  }
  return best;
}

}  // namespace opscope::recording

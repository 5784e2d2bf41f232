#include "hooks/device/cupti/clock.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <ctime>
#include <limits>
#include <utility>

namespace opscope::hooks::cupti {
namespace {

constexpr size_t kMaxReadings = 4096;
constexpr uint64_t kMinReadingGap = 20'000'000;  // In the clock's units, which are nanoseconds or near that.
constexpr int64_t kMinStepNs = 1'000'000;

template <clockid_t kClock>
uint64_t read_system_clock() noexcept {
  timespec now{};
  clock_gettime(kClock, &now);
  return static_cast<uint64_t>(now.tv_sec) * 1'000'000'000 + static_cast<uint64_t>(now.tv_nsec);
}

bool is_read_by_cupti(const Library& library, uint64_t (*read)() noexcept) {
  constexpr uint64_t kSlack = 1000;  // The processor may read its counter a little out of order.
  const uint64_t before = read();
  uint64_t time = 0;
  return library.get_time(&time) == 0 && before <= time + kSlack && time <= read() + kSlack;
}

}  // namespace

ClockSource find_clock_source(const Library& library) {
  recording::choose_clock();
  if (is_read_by_cupti(library, recording::read_ticks)) return {};
  // The candidates are CUPTI's default clock, its default under WSL, and the clock that Kineto gives it.
  for (const ClockSource source :
       {ClockSource{read_system_clock<CLOCK_REALTIME>, true}, ClockSource{read_system_clock<CLOCK_MONOTONIC_RAW>},
        ClockSource{recording::read_counter}}) {
    if (is_read_by_cupti(library, source.read)) return source;
  }
  library.check(library.set_clock(recording::read_ticks));
  return {};
}

double ClockMap::rate_between(const Reading& first, const Reading& second) {
  return static_cast<double>(second.ticks - first.ticks) / static_cast<double>(second.time - first.time);
}

void ClockMap::tie(uint64_t time, recording::Ticks ticks) {
  if (!readings_.empty() && (time <= readings_.back().time || ticks <= readings_.back().ticks)) return;
  const size_t count = readings_.size();
  if (count >= 2 && readings_[count - 1].time - readings_[count - 2].time < kMinReadingGap) readings_.pop_back();
  readings_.push_back({time, ticks});
  if (readings_.size() > kMaxReadings) readings_.erase(readings_.begin() + 1);
  if (readings_.size() > 1) ticks_per_unit_ = rate_between(readings_.front(), readings_.back());
}

void ClockMap::cut() {
  readings_.clear();
  is_cut_ = true;
}

recording::Ticks ClockMap::to_ticks(uint64_t time) const {
  if (time == 0 || readings_.empty() || (is_cut_ && time < readings_.front().time)) return 0;
  const auto next = std::ranges::upper_bound(readings_, time, {}, &Reading::time);
  const Reading& from = next == readings_.begin() ? *next : *std::prev(next);
  const bool is_between = next != readings_.begin() && next != readings_.end();
  const double rate = is_between ? rate_between(from, *next) : ticks_per_unit_;
  const double distance = rate * static_cast<double>(std::max(time, from.time) - std::min(time, from.time));
  if (distance >= (time < from.time ? static_cast<double>(from.ticks) : 0x1p62)) return 0;
  const auto ticks = static_cast<uint64_t>(std::llround(distance));
  return time < from.time ? from.ticks - ticks : from.ticks + ticks;
}

Clock::Clock(ClockSource source) : source_(source) {
  if (source_.read == nullptr) return;
  const Sample first = sample();
  offset_ns_ = first.offset_ns;
  map_.tie(first.time, first.ticks);
}

// An interrupt between the reads would skew them, so this keeps the tightest of several tries.
Clock::Sample Clock::sample() const {
  Sample best{};
  recording::Ticks tightest = std::numeric_limits<recording::Ticks>::max();
  for (int attempt = 0; attempt < 8; ++attempt) {
    const recording::Ticks before = recording::read_ticks();
    const uint64_t time = source_.read();
    const recording::Ticks after = recording::read_ticks();
    const auto offset_ns = static_cast<int64_t>(time) - recording::monotonic_ns();
    const recording::Ticks width = recording::read_ticks() - before;
    if (width >= tightest) continue;
    tightest = width;
    best = {time, before + (after - before) / 2, offset_ns};
  }
  return best;
}

bool Clock::read() {
  if (source_.read == nullptr) return true;
  const Sample now = sample();
  const int64_t step_ns = now.offset_ns - std::exchange(offset_ns_, now.offset_ns);
  const bool was_set = source_.can_be_set && std::abs(step_ns) >= kMinStepNs;
  if (was_set) map_.cut();
  map_.tie(now.time, now.ticks);
  return !was_set;
}

}  // namespace opscope::hooks::cupti

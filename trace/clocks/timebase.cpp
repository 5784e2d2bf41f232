#include "trace/clocks/timebase.hpp"

#include <limits>

namespace opscope::trace {
namespace {

using recording::ClockSnapshot;

// A snapshot is accurate to some tens of nanoseconds, so two that are closer than this would give an inaccurate rate.
constexpr double kMinSpacingNs = 100'000;

double ns_between(const ClockSnapshot& from, const ClockSnapshot& to) {
  if (to.monotonic_ns < from.monotonic_ns) return 0;
  return static_cast<double>(static_cast<uint64_t>(to.monotonic_ns) - static_cast<uint64_t>(from.monotonic_ns));
}

}  // namespace

Timebase::Timebase(std::vector<ClockSnapshot> snapshots) {
  std::sort(snapshots.begin(), snapshots.end(), [](const auto& a, const auto& b) { return a.ticks < b.ticks; });
  for (const ClockSnapshot& snapshot : snapshots) {
    if (snapshots_.empty() ||
        (snapshot.ticks > snapshots_.back().ticks && ns_between(snapshots_.back(), snapshot) >= kMinSpacingNs)) {
      snapshots_.push_back(snapshot);
    }
  }
}

uint64_t Timebase::length_ns(recording::Ticks ticks) const {
  const ClockSnapshot& first = snapshots_.front();
  const double rate = ns_between(first, snapshots_.back()) / static_cast<double>(snapshots_.back().ticks - first.ticks);
  return static_cast<uint64_t>(std::min(static_cast<double>(ticks) * rate, kMaxNs));
}

int64_t Timebase::from_monotonic(int64_t monotonic_ns) const {
  return static_cast<int64_t>(std::min(ns_between(snapshots_.front(), {0, monotonic_ns, 0}), kMaxNs));
}

void Timebase::seek(recording::Ticks ticks) {
  const auto next =
      std::upper_bound(snapshots_.begin(), snapshots_.end(), ticks,
                       [](recording::Ticks value, const auto& snapshot) { return value < snapshot.ticks; });
  const ClockSnapshot& from = next[-1];
  const bool beyond = next == snapshots_.end();
  const ClockSnapshot& rate_from = beyond ? snapshots_.front() : from;
  const ClockSnapshot& rate_to = beyond ? from : *next;
  from_ticks_ = from.ticks;
  length_ticks_ = (beyond ? std::numeric_limits<recording::Ticks>::max() : next->ticks) - from.ticks;
  from_ns_ = ns_between(snapshots_.front(), from);
  ns_per_tick_ = ns_between(rate_from, rate_to) / static_cast<double>(rate_to.ticks - rate_from.ticks);
}

}  // namespace opscope::trace

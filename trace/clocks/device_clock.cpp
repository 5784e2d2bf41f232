#include "trace/clocks/device_clock.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace opscope::trace {
namespace {
namespace alignment {

using Knot = DeviceClock::Knot;
using Range = DeviceClock::Range;
using Knots = std::vector<Knot>;

constexpr double kResolutionNs = 500;   // The resolution of one reading of the clock.
constexpr double kWanderPerNs = 1e-15;  // Drift changes by at most 1 ppm in a second.
constexpr Range kLikelyDrift{-1e-3, 1e-3};
constexpr Range kAnyDrift{-1, 1e9};
constexpr double kLimitNs = 0x1p61;

double width(Range range) { return range.high - range.low; }
double middle(Range range) { return std::midpoint(range.low, range.high); }

// Intersects `known` with `evidence`. If the two do not overlap, the evidence is ignored.
void narrow(Range& known, Range evidence) {
  const Range both{std::max(known.low, evidence.low), std::min(known.high, evidence.high)};
  if (both.low <= both.high) known = both;
}

Range after_wandering(Range drift, double ns) {
  return {drift.low - kWanderPerNs * ns, drift.high + kWanderPerNs * ns};
}

// Returns how far the offset can change within `ns` of a knot. A negative `ns` goes back in time.
Range movement(const Knot& from, double ns) {
  const Range drift = after_wandering(from.drift, std::abs(ns) / 2);
  return ns >= 0 ? Range{drift.low * ns, drift.high * ns} : Range{drift.high * ns, drift.low * ns};
}

// Calls carry(from, to) for each pair of neighbours, forwards and then backwards.
template <typename Carry>
void sweep(Knots& knots, Carry carry) {
  for (size_t index = 1; index < knots.size(); ++index) carry(knots[index - 1], knots[index]);
  for (size_t index = knots.size() - 1; index > 0; --index) carry(knots[index], knots[index - 1]);
}

// Bounds the drift at each knot. Each round measures the drift between neighbours, and then keeps the narrower bracket
// of each pair for the next round, so the drift is measured over longer and longer stretches.
void bound_drift(Knots& knots) {
  std::vector<Knot*> chosen;
  for (Knot& knot : knots) chosen.push_back(&knot);
  while (chosen.size() > 1) {
    std::vector<Knot*> narrower;
    for (size_t index = 0; index < chosen.size(); ++index) {
      Knot& first = *chosen[index];
      Knot& next = *chosen[std::min(index + 1, chosen.size() - 1)];
      if (index % 2 == 0) narrower.push_back(width(next.offset_ns) < width(first.offset_ns) ? &next : &first);
      if (&first == &next) continue;
      const double ns = next.at_ns - first.at_ns;
      const Range mean{(next.offset_ns.low - first.offset_ns.high) / ns,
                       (next.offset_ns.high - first.offset_ns.low) / ns};
      for (Knot* end : {&first, &next}) narrow(end->drift, after_wandering(mean, ns / 2));
    }
    chosen = std::move(narrower);
  }
  sweep(knots, [](const Knot& from, Knot& to) {
    narrow(to.drift, after_wandering(from.drift, std::abs(to.at_ns - from.at_ns)));
  });
  for (Knot& knot : knots) narrow(knot.drift, kLikelyDrift);
}

void bound_offsets(Knots& knots) {
  sweep(knots, [](const Knot& from, Knot& to) {
    const Range moved = movement(from, to.at_ns - from.at_ns);
    narrow(to.offset_ns, {from.offset_ns.low + moved.low, from.offset_ns.high + moved.high});
  });
}

// Picks each knot's trace time and error. The middle of a wide, lopsided bracket is a poor guess. So if the neighbours
// narrowed a knot's range to less than half, the knot is placed on the line between the nearest two knots whose ranges
// were not narrowed that much.
void estimate(Knots& knots, const Knots& measured) {
  for (Knot& knot : knots) knot.trace_ns = knot.at_ns + middle(knot.offset_ns);
  const Knot* previous = nullptr;
  for (size_t index = 0; index < knots.size(); ++index) {
    const Knot& anchor = knots[index];
    if (width(measured[index].offset_ns) > 2 * width(anchor.offset_ns)) continue;
    for (size_t between = index; previous != nullptr && &knots[--between] != previous;) {
      Knot& knot = knots[between];
      const double share = (knot.at_ns - previous->at_ns) / (anchor.at_ns - previous->at_ns);
      const double offset_ns = std::lerp(previous->trace_ns, anchor.trace_ns, share) - knot.at_ns;
      knot.trace_ns = knot.at_ns + std::clamp(offset_ns, knot.offset_ns.low, knot.offset_ns.high);
    }
    previous = &anchor;
  }
  double latest_ns = knots.front().trace_ns;
  for (Knot& knot : knots) {
    knot.trace_ns = latest_ns = std::max(latest_ns, knot.trace_ns);
    knot.error_ns = std::abs(knot.trace_ns - knot.at_ns - middle(knot.offset_ns)) + width(knot.offset_ns) / 2;
  }
}

// Returns the drift with which to extrapolate beyond the first or last knot. If the brackets bound the drift only
// loosely, this is the allowed value closest to zero.
double assumed_drift(const Knot& knot) {
  return width(knot.drift) > width(kLikelyDrift) / 2 ? std::clamp(0.0, knot.drift.low, knot.drift.high)
                                                     : middle(knot.drift);
}

// Returns the largest error at a distance of `ns` from the knot, when extrapolating from it with `drift`.
double error_along(const Knot& knot, double drift, double ns) {
  const Range moved = movement(knot, ns);
  return knot.error_ns + std::max(moved.high - drift * ns, drift * ns - moved.low);
}

double error_between(const Knot& before, const Knot& after, double at_ns) {
  const double length_ns = after.at_ns - before.at_ns;
  const double drift = (after.trace_ns - before.trace_ns) / length_ns - 1;
  const double since_ns = at_ns - before.at_ns;
  const double until_ns = after.at_ns - at_ns;
  // If drift alone cannot explain the change in offset between the two knots, the clock jumped somewhere between them.
  const double jump_ns = std::abs(drift - middle(before.drift)) * length_ns - before.error_ns - after.error_ns -
                         width(movement(before, length_ns)) / 2;
  const double of_chord =
      std::lerp(before.error_ns, after.error_ns, since_ns / length_ns) + kWanderPerNs * since_ns * until_ns / 2;
  if (jump_ns > 0) return of_chord + std::abs(drift - middle(before.drift)) * length_ns;
  return std::min({of_chord, error_along(before, drift, since_ns), error_along(after, drift, -until_ns)});
}

int64_t to_integer(double ns) { return std::llround(std::clamp(ns, -kLimitNs, kLimitNs)); }

}  // namespace alignment
}  // namespace

DeviceClock::DeviceClock(std::vector<ClockBracket> brackets) {
  using namespace alignment;
  std::ranges::sort(brackets, {}, &ClockBracket::device_ns);
  origin_ns_ = brackets[brackets.size() / 2].device_ns;
  for (const ClockBracket& bracket : brackets) {
    const double at_ns = from_origin(bracket.device_ns);
    const auto [earliest_ns, latest_ns] = std::minmax(bracket.earliest_ns, bracket.latest_ns);
    const Range offset_ns{static_cast<double>(earliest_ns) - at_ns - kResolutionNs,
                          static_cast<double>(latest_ns) - at_ns + kResolutionNs};
    if (!knots_.empty() && knots_.back().at_ns == at_ns) {
      narrow(knots_.back().offset_ns, offset_ns);
    } else {
      knots_.push_back({at_ns, offset_ns, kAnyDrift});
    }
  }
  const Knots measured = knots_;
  bound_drift(knots_);
  bound_offsets(knots_);
  estimate(knots_, measured);
}

// Readings are made relative to an origin, because a double cannot hold a time since 1970 to the nanosecond.
double DeviceClock::from_origin(int64_t device_ns) const {
  return static_cast<double>(static_cast<long double>(device_ns) - static_cast<long double>(origin_ns_));
}

std::vector<DeviceClock::Knot>::const_iterator DeviceClock::knot_after(double at_ns) const {
  return std::ranges::upper_bound(knots_, at_ns, {}, &Knot::at_ns);
}

int64_t DeviceClock::to_ns(int64_t device_ns) const {
  using namespace alignment;
  const double at_ns = from_origin(device_ns);
  const auto after = knot_after(at_ns);
  if (after == knots_.begin() || after == knots_.end()) {
    const Knot& nearest = after == knots_.begin() ? knots_.front() : knots_.back();
    return to_integer(nearest.trace_ns + (at_ns - nearest.at_ns) * (1 + assumed_drift(nearest)));
  }
  const Knot& before = after[-1];
  return to_integer(
      std::lerp(before.trace_ns, after->trace_ns, (at_ns - before.at_ns) / (after->at_ns - before.at_ns)));
}

int64_t DeviceClock::error_ns(int64_t device_ns) const {
  using namespace alignment;
  const double at_ns = from_origin(device_ns);
  const auto after = knot_after(at_ns);
  if (after != knots_.begin() && after != knots_.end()) return to_integer(error_between(after[-1], *after, at_ns));
  const Knot& nearest = after == knots_.begin() ? knots_.front() : knots_.back();
  return to_integer(error_along(nearest, assumed_drift(nearest), at_ns - nearest.at_ns));
}

}  // namespace opscope::trace

#include "trace/clocks/clock_fit.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>
#include <vector>

#include "base/quantile.hpp"

namespace opscope::trace {
namespace {

using Evidence = std::span<const ClockEvidence>;

// NTP slews a clock by at most 500 ppm, and two clocks may go opposite ways.
constexpr double kWorstDrift = 1e-3;
constexpr size_t kMinForDrift = 4;
// For normally distributed data, the first factor converts a median absolute deviation to a standard deviation. The
// second converts the standard error of a mean to that of a median.
constexpr double kDeviationsPerMedian = 1.48;
constexpr double kMedianInefficiency = 1.25;
constexpr double kSignificance = 3;

double median_in(std::vector<double> values) { return quantile(std::move(values), 0.5); }

// Fits the offset for a given drift. It uses medians, because a rank that is descheduled records a completion far too
// late.
ClockFit fit_with_drift(Evidence evidence, double drift) {
  ClockFit fit{evidence[evidence.size() / 2].at, 0, drift};
  std::vector<double> values;
  for (const ClockEvidence& one : evidence) values.push_back(one.likely - fit.correction_ns(one.at));
  fit.offset_ns = median_in(values);
  for (double& value : values) value = std::abs(value - fit.offset_ns);
  fit.scatter_ns = kDeviationsPerMedian * median_in(values);
  return fit;
}

double standard_error_ns(const ClockFit& fit, Evidence evidence) {
  return kMedianInefficiency * fit.scatter_ns / std::sqrt(static_cast<double>(evidence.size()));
}

// Returns the median slope between points that are half of the list apart, or 0 if that slope is insignificant or
// impossibly large.
double supported_drift(Evidence evidence) {
  const size_t half = evidence.size() / 2;
  std::vector<double> slopes;
  std::vector<double> distances;
  for (size_t at = 0; evidence.size() >= kMinForDrift && at + half < evidence.size(); ++at) {
    const double distance_ns = evidence[at + half].at - evidence[at].at;
    if (distance_ns <= 0) continue;
    distances.push_back(distance_ns);
    slopes.push_back((evidence[at + half].likely - evidence[at].likely) / distance_ns);
  }
  if (slopes.empty()) return 0;
  const double drift = median_in(slopes);
  const double doubt = 2 * standard_error_ns(fit_with_drift(evidence, drift), evidence) / median_in(distances);
  return std::abs(drift) > kSignificance * doubt && std::abs(drift) <= kWorstDrift ? drift : 0;
}

// How far the true correction can lie above and below a fit, according to the tightest bounds in `evidence`, and the
// times of those two bounds.
struct Leeway {
  double above_ns = std::numeric_limits<double>::infinity();
  double above_at = 0;
  double below_ns = std::numeric_limits<double>::infinity();
  double below_at = 0;

  Leeway(Evidence evidence, const ClockFit& fit) {
    for (const ClockEvidence& one : evidence) {
      const double fitted_ns = fit.correction_ns(one.at);
      if (one.most - fitted_ns < above_ns) std::tie(above_ns, above_at) = std::pair(one.most - fitted_ns, one.at);
      if (fitted_ns - one.least < below_ns) std::tie(below_ns, below_at) = std::pair(fitted_ns - one.least, one.at);
    }
  }
};

// Returns the largest possible error from `from_ns` to `to_ns`. The error is a straight line that must stay within the
// leeway of both the first and the last third of the evidence. The steepest such lines are extended to both ends.
double worst_error_ns(Evidence evidence, const ClockFit& fit, double from_ns, double to_ns) {
  const size_t third = (evidence.size() + 2) / 3;
  const Leeway early(evidence.first(third), fit);
  const Leeway late(evidence.last(third), fit);
  const Leeway all(evidence, fit);
  const auto slope = [](double height_ns, double distance_ns) {
    return distance_ns > 0 ? std::clamp(height_ns / distance_ns, 0.0, kWorstDrift) : kWorstDrift;
  };
  const double rise = slope(late.above_ns + early.below_ns, late.above_at - early.below_at);
  const double fall = slope(late.below_ns + early.above_ns, late.below_at - early.above_at);
  const double contradiction_ns = std::max({0.0, -all.above_ns, -all.below_ns});
  return contradiction_ns +
         std::max({0.0, late.above_ns + rise * (to_ns - late.above_at), late.below_ns + fall * (to_ns - late.below_at),
                   early.above_ns + fall * (early.above_at - from_ns),
                   early.below_ns + rise * (early.below_at - from_ns)});
}

}  // namespace

ClockFit fit_clock(Evidence evidence, double from_ns, double to_ns) {
  ClockFit fit = fit_with_drift(evidence, supported_drift(evidence));
  if (std::abs(fit.offset_ns) <= kSignificance * standard_error_ns(fit, evidence) && fit.drift == 0) fit.offset_ns = 0;
  // If possible, shift the offset so that no collective completes on one rank before another rank has begun it.
  if (const Leeway all(evidence, fit); - all.below_ns <= all.above_ns) {
    fit.offset_ns += std::clamp(0.0, -all.below_ns, all.above_ns);
  }
  fit.error_ns = worst_error_ns(evidence, fit, from_ns, to_ns);
  return fit;
}

}  // namespace opscope::trace

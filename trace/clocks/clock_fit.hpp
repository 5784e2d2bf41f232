// Estimates the offset and the drift of one rank's clock against a reference clock, from collectives that both saw.
//
// Ranks complete a collective at about the same moment, which gives one estimate of the offset per collective. A line
// is fitted through these estimates with medians, so that outliers do not move it. Also, no rank can complete a
// collective before every rank has begun it. That gives hard bounds on the offset, from which the fit's error is
// computed.
#pragma once

#include <span>

namespace opscope::trace {

// What one collective tells about the correction that must be added to the clock at time `at`. All in nanoseconds.
struct ClockEvidence {
  double at;
  double likely;  // The correction if all ranks completed the collective at the same moment.
  double least;   // Lower bound: with less, this rank would have completed it before another rank began it.
  double most;    // Upper bound: with more, another rank would have completed it before this rank began it.
};

struct ClockFit {
  double at_ns = 0;
  double offset_ns = 0;
  double drift = 0;
  double scatter_ns = 0;  // A robust standard deviation of the evidence around the fit.
  double error_ns = 0;    // The largest error in the fitted period, if the true drift is constant.

  double correction_ns(double ns) const { return offset_ns + drift * (ns - at_ns); }
};

// Fits a clock for the period from `from_ns` to `to_ns`. `evidence` must be sorted by time and not empty. An offset or
// a drift that is not statistically significant is left at 0.
ClockFit fit_clock(std::span<const ClockEvidence> evidence, double from_ns, double to_ns);

}  // namespace opscope::trace

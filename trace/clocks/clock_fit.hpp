// Fits one clock to another from the collectives that both saw. Plain functions: any thread may call them.
#pragma once

#include <span>

namespace opscope::trace {

// What one collective says of the correction that a clock needs at one moment. All are nanoseconds.
struct ClockEvidence {
  double at;
  double likely;  // If the ranks completed it at the same moment.
  double least;   // Any less, and it would have completed before another rank began it.
  double most;
};

struct ClockFit {
  double at_ns = 0;
  double offset_ns = 0;
  double drift = 0;
  double scatter_ns = 0;  // Of the evidence around the fit.
  double error_ns = 0;    // No steady clock that agrees with the evidence is further off, over the time asked for.

  double correction_ns(double ns) const { return offset_ns + drift * (ns - at_ns); }
};

// The evidence is in order of time, and not empty. An offset or a drift that it does not support is left at 0.
ClockFit fit_clock(std::span<const ClockEvidence> evidence, double from_ns, double to_ns);

}  // namespace opscope::trace

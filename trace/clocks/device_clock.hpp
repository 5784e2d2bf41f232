// Converts readings of a tracer's own clock, such as a GPU's, to the trace's time, and bounds the error of the result.
//
// The input is a list of brackets. A bracket is one reading of the clock, with trace times from just before and just
// after it, so it bounds the offset between the two clocks at that moment. The conversion is built in three steps:
// 1. Each pair of brackets bounds the drift between them. Drift changes slowly, so the bound also holds, a little
//    wider, for their neighbours.
// 2. With the drift bounded, narrow brackets tighten the offsets of the wide brackets near them.
// 3. Each reading gets a best estimate, called a knot. Times between two knots are interpolated linearly.
//
// Where a bracket contradicts its neighbours, as when a clock is stepped, the bracket's own bounds are kept.
#pragma once

#include <cstdint>
#include <vector>

namespace opscope::trace {

// The clock showed `device_ns` at some trace time between `earliest_ns` and `latest_ns`.
struct ClockBracket {
  int64_t device_ns;
  int64_t earliest_ns;
  int64_t latest_ns;
};

class DeviceClock {
 public:
  // Needs at least one bracket. Brackets may come in any order, may repeat, and in a damaged file may hold any numbers.
  explicit DeviceClock(std::vector<ClockBracket> brackets);

  // Returns the trace time of a reading. It never decreases as `device_ns` rises, and stays within 2^61 of zero.
  int64_t to_ns(int64_t device_ns) const;
  // Returns how far to_ns(device_ns) may be from the true time.
  int64_t error_ns(int64_t device_ns) const;

  struct Range {
    double low;
    double high;
  };

  // The estimate for one reading. `at_ns` is the reading minus origin_ns_, and the offset is the trace time minus
  // `at_ns`.
  struct Knot {
    double at_ns;
    Range offset_ns;
    Range drift;
    double trace_ns = 0;
    double error_ns = 0;
  };

 private:
  double from_origin(int64_t device_ns) const;
  // Returns the first knot after `at_ns`.
  std::vector<Knot>::const_iterator knot_after(double at_ns) const;

  int64_t origin_ns_;
  std::vector<Knot> knots_;
};

}  // namespace opscope::trace

// Turns the readings of a tracer's own clock into the trace's time. Use it from one thread at a time.
//
// Each bracket bounds the offset between the two clocks at one moment, and two brackets bound the drift between them.
// Drift changes slowly, so those bounds reach the neighbours too, and a wide bracket borrows from the narrow ones.
// Where brackets contradict that, as when a clock is stepped, each is believed over its neighbours.
#pragma once

#include <cstdint>
#include <vector>

namespace opscope::trace {

// The clock read `device_ns` at some moment of the trace between the other two.
struct ClockBracket {
  int64_t device_ns;
  int64_t earliest_ns;
  int64_t latest_ns;
};

class DeviceClock {
 public:
  // There is at least one. They come in any order, may repeat, and in a damaged file may hold any numbers.
  explicit DeviceClock(std::vector<ClockBracket> brackets);

  // Never falls as `device_ns` rises, and stays within 2^61 of zero.
  int64_t to_ns(int64_t device_ns) const;
  // How far to_ns() may be from the truth, there.
  int64_t error_ns(int64_t device_ns) const;

  struct Range {
    double low;
    double high;
  };

  // One reading. Its times count from the origin, and an offset is the trace's time less the clock's.
  struct Knot {
    double at_ns;
    Range offset_ns;
    Range drift;
    double trace_ns = 0;
    double error_ns = 0;
  };

 private:
  double from_origin(int64_t device_ns) const;
  // The first knot after that moment.
  std::vector<Knot>::const_iterator knot_after(double at_ns) const;

  int64_t origin_ns_;
  std::vector<Knot> knots_;
};

}  // namespace opscope::trace

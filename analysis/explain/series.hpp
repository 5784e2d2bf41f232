// The lowest value of a quantity over time, in bounded memory. Values may arrive in any order.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace opscope::analysis {

class FloorSeries {
 public:
  struct Point {
    int64_t ns;
    double value;
  };

  void add(Point point) {
    if (point.ns < 0) return;
    while (static_cast<size_t>(point.ns >> shift_) >= kMaxSlices) coarsen();
    const auto index = static_cast<size_t>(point.ns >> shift_);
    if (index >= slices_.size()) slices_.resize(index + 1);
    if (!slices_[index] || point.value < slices_[index]->value) slices_[index] = point;
  }

  // The lowest value from `from_ns` to before `to_ns`, if there is any.
  std::optional<Point> lowest(int64_t from_ns, int64_t to_ns) const {
    std::optional<Point> found;
    for (const std::optional<Point>& slice : slices_) {
      if (slice && slice->ns >= from_ns && slice->ns < to_ns && (!found || slice->value < found->value)) found = slice;
    }
    return found;
  }

  // The latest value before `ns`, or 0.
  double latest_before(int64_t ns) const {
    const auto found =
        std::find_if(slices_.rbegin(), slices_.rend(), [=](const auto& slice) { return slice && slice->ns < ns; });
    return found != slices_.rend() ? (*found)->value : 0;
  }

 private:
  static constexpr size_t kMaxSlices = 4096;

  [[gnu::noinline]] void coarsen() {
    ++shift_;
    for (const std::optional<Point>& slice : std::exchange(slices_, {})) {
      if (slice) add(*slice);
    }
  }

  std::vector<std::optional<Point>> slices_;
  int shift_ = 18;  // A slice lasts 2 to this power nanoseconds.
};

}  // namespace opscope::analysis

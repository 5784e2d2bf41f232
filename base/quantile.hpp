// Exact quantiles of a short list of values.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace opscope {

// `share` is from 0 to 1. Interpolates between the two nearest values, and returns 0 for an empty list.
inline double quantile(std::vector<double> values, double share) {
  if (values.empty()) return 0;
  std::sort(values.begin(), values.end());
  const double place = share * static_cast<double>(values.size() - 1);
  const auto below = static_cast<size_t>(place);
  return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)], place - static_cast<double>(below));
}

}  // namespace opscope

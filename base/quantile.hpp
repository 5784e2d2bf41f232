// Quantiles of a few values. Any thread may call it.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace opscope {

// Interpolated between the two nearest. 0 if there are none.
inline double quantile(std::vector<double> values, double share) {
  if (values.empty()) return 0;
  std::sort(values.begin(), values.end());
  const double place = share * static_cast<double>(values.size() - 1);
  const auto below = static_cast<size_t>(place);
  return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)], place - static_cast<double>(below));
}

}  // namespace opscope

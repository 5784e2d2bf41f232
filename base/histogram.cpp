#include "base/histogram.hpp"

#include <cstddef>

namespace opscope {

uint64_t Distribution::percentile(unsigned percent) {
  const uint64_t rank = std::max<uint64_t>(1, (size_ * percent + 99) / 100);
  if (!histogram_.empty()) {
    for (const uint64_t value : std::exchange(exact_, {})) histogram_.add(value);
  }
  if (exact_.empty()) return histogram_.value_at_rank(rank);
  const auto nth = exact_.begin() + static_cast<ptrdiff_t>(rank - 1);
  std::nth_element(exact_.begin(), nth, exact_.end());
  return *nth;
}

}  // namespace opscope

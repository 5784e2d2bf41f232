#include "analysis/summary/distribution.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace opscope::analysis {

void Distribution::add(uint64_t value) {
  if (octaves_.empty() && size_ < kExactCount) {
    ++size_;
    values_.push_back(value);
  } else {
    add_many(value, 1);
  }
}

void Distribution::add_many(uint64_t value, uint64_t times) {
  size_ += times;
  count(value, times);
}

void Distribution::count(uint64_t value, uint64_t times) {
  const auto octave = static_cast<size_t>(std::bit_width(value >> kStepBits));
  if (octave >= octaves_.size() || !octaves_[octave]) add_octave(octave);
  (*octaves_[octave])[(value >> (octave > 0 ? octave - 1 : 0)) % (1 << kStepBits)] += times;
}

// The first one ends the exact values.
void Distribution::add_octave(size_t octave) {
  octaves_.resize(std::max(octaves_.size(), octave + 1));
  octaves_[octave] = std::make_unique<Octave>();
  for (const uint64_t earlier : std::exchange(values_, {})) count(earlier, 1);
}

uint64_t Distribution::percentile(unsigned percent) {
  uint64_t rank = std::max<uint64_t>(1, (size_ * percent + 99) / 100);
  if (!values_.empty()) {
    const auto nth = values_.begin() + static_cast<ptrdiff_t>(rank - 1);
    std::nth_element(values_.begin(), nth, values_.end());
    return *nth;
  }
  for (size_t octave = 0; octave < octaves_.size(); ++octave) {
    for (uint64_t step = 0; octaves_[octave] && step < (1 << kStepBits); ++step) {
      const uint64_t here = (*octaves_[octave])[step];
      if (here >= rank) {
        if (octave == 0) return step;
        const uint64_t width = uint64_t{1} << (octave - 1);
        return (step + (1 << kStepBits)) * width + width / 2;
      }
      rank -= here;
    }
  }
  return 0;
}

}  // namespace opscope::analysis

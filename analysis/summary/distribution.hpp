// Percentiles of durations in bounded memory. Use it from one thread at a time.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

namespace opscope::analysis {

// Exact up to kExactCount values. Past that it keeps a histogram, and a percentile is within 0.2%.
class Distribution {
 public:
  static constexpr size_t kExactCount = 4096;

  void add(uint64_t value);
  // For values that are approximate already.
  void add_many(uint64_t value, uint64_t times);
  // By nearest rank: the smallest value that `percent` of all values do not exceed. 0 if there are none.
  uint64_t percentile(unsigned percent);

 private:
  static constexpr int kStepBits = 8;
  // Octave 0 holds the values below 256. Each later one covers twice the range of the one before, in 256 steps.
  using Octave = std::array<uint64_t, 1 << kStepBits>;

  void count(uint64_t value, uint64_t times);
  [[gnu::noinline]] void add_octave(size_t octave);

  uint64_t size_ = 0;
  std::vector<uint64_t> values_;
  std::vector<std::unique_ptr<Octave>> octaves_;
};

}  // namespace opscope::analysis

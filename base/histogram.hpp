// A log-linear histogram of unsigned values, and percentiles built on it.
//
// Each power of two is split into 2^kBits buckets of equal width, so the relative error is the same at every scale: the
// middle of a bucket is within 1 / 2^(kBits + 1) of every value in the bucket. Values below 2^(kBits + 1) have a bucket
// each. Counts are stored only from the lowest to the highest power of two in use.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace opscope {

template <unsigned kBits>
class Histogram {
 public:
  // The number of buckets that cover all 64-bit values.
  static constexpr uint64_t kBuckets = uint64_t{65 - kBits} << kBits;

  static uint64_t bucket_of(uint64_t value) {
    const auto shift = static_cast<uint64_t>(std::bit_width(value | uint64_t{1} << kBits)) - kBits - 1;
    return (shift << kBits) + (value >> shift);
  }

  static uint64_t middle_of(uint64_t bucket) {
    const uint64_t octave = bucket >> kBits;
    if (octave == 0) return bucket;
    const uint64_t width = uint64_t{1} << (octave - 1);
    return (bucket - ((octave - 1) << kBits)) * width + width / 2;
  }

  void add(uint64_t value, uint64_t count = 1) { add_to_bucket(bucket_of(value), count); }

  // The bucket must be below kBuckets.
  void add_to_bucket(uint64_t bucket, uint64_t count) {
    if (bucket - first_ >= counts_.size()) [[unlikely]] {
      make_room_for(bucket);
    }
    counts_[bucket - first_] += count;
  }

  bool empty() const { return counts_.empty(); }

  // Calls visit(bucket, count) for each bucket that is not empty, in ascending order.
  template <typename Visit>
  void for_each(Visit visit) const {
    for (size_t at = 0; at < counts_.size(); ++at) {
      if (counts_[at] != 0) visit(first_ + at, counts_[at]);
    }
  }

  // Returns the middle of the bucket that holds the rank-th smallest value, counting from 1. Returns 0 if the
  // histogram has fewer values.
  uint64_t value_at_rank(uint64_t rank) const {
    for (size_t at = 0; at < counts_.size(); ++at) {
      if (counts_[at] >= rank) return middle_of(first_ + at);
      rank -= counts_[at];
    }
    return 0;
  }

 private:
  [[gnu::noinline]] void make_room_for(uint64_t bucket) {
    constexpr uint64_t kOctave = uint64_t{1} << kBits;  // Growing by whole octaves makes growth rare.
    const uint64_t start = bucket - bucket % kOctave;
    if (counts_.empty()) first_ = start;
    if (start < first_) counts_.insert(counts_.begin(), std::exchange(first_, start) - start, 0);
    counts_.resize(std::max<size_t>(counts_.size(), start + kOctave - first_));
  }

  uint64_t first_ = 0;  // The bucket that counts_[0] counts.
  std::vector<uint64_t> counts_;
};

// Percentiles in bounded memory. Up to kMaxExactValues values are kept as they are, and their percentiles are exact.
// Further values go to a histogram, and a percentile is then within 0.2%.
class Distribution {
 public:
  static constexpr size_t kMaxExactValues = 4096;

  void add(uint64_t value) {
    if (++size_ <= kMaxExactValues) {
      exact_.push_back(value);
    } else {
      histogram_.add(value);
    }
  }

  // Adds values that are already approximate, such as a bucket of another histogram. Percentiles are then not exact.
  void add_many(uint64_t value, uint64_t count) {
    size_ += count;
    histogram_.add(value, count);
  }

  void add_all(const Distribution& other) {
    for (const uint64_t value : other.exact_) add(value);
    other.histogram_.for_each(
        [&](uint64_t bucket, uint64_t count) { add_many(Histogram<8>::middle_of(bucket), count); });
  }

  // Returns the smallest value that at least `percent` of all values do not exceed (the nearest-rank method), or 0 if
  // there are no values.
  uint64_t percentile(unsigned percent);

 private:
  uint64_t size_ = 0;
  std::vector<uint64_t> exact_;
  Histogram<8> histogram_;
};

}  // namespace opscope

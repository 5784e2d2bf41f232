// Counts durations in the fixed buckets of a Prometheus histogram. The job keeps these, and `opscope metrics` reads
// them.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <istream>
#include <string>

namespace opscope {

struct DurationBuckets {
  // Six bounds for each power of ten, from 100 us to 700 s. A duration that equals a bound is in that bound's bucket.
  static constexpr auto kBoundsNs = [] {
    std::array<int64_t, 42> bounds{};
    int64_t unit_ns = 10'000;
    for (size_t at = 0; at < bounds.size(); unit_ns *= 10) {
      for (const int64_t tenths : {10, 15, 20, 30, 50, 70}) bounds[at++] = tenths * unit_ns;
    }
    return bounds;
  }();

  void add(int64_t ns) {
    sum_ns += ns;
    ++counts[static_cast<size_t>(std::ranges::lower_bound(kBoundsNs, ns) - kBoundsNs.begin())];
  }

  // The numbers, each followed by a space.
  std::string text() const {
    std::string out = std::to_string(sum_ns) + " ";
    for (const uint64_t count : counts) out += std::to_string(count) + " ";
    return out;
  }

  void read(std::istream& text) {
    text >> sum_ns;
    for (uint64_t& count : counts) text >> count;
  }

  int64_t sum_ns = 0;
  std::array<uint64_t, kBoundsNs.size() + 1> counts{};  // The last is for longer durations.
};

}  // namespace opscope

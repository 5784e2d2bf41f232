// The table of stats mode: totals and a histogram per name, in bounded memory, and its stored form.
// Use it from one thread at a time.
#pragma once

#include <bit>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "recording/format/layout.hpp"

namespace opscope::recording {

// Durations in 64 steps per doubling, so the middle of a step is within 0.8% of all that it holds.
class Histogram {
 public:
  static constexpr uint64_t kSteps = 59 * 64;

  static uint64_t step_of(Ticks duration) {
    const auto shift = static_cast<uint64_t>(std::bit_width(duration | 1 << kStepBits)) - kStepBits - 1;
    return (shift << kStepBits) + (duration >> shift);
  }
  static Ticks middle_of(uint64_t step);

  void add(uint64_t step, uint64_t count) {
    if (step - first_ >= counts_.size()) [[unlikely]] {
      make_room_for(step);
    }
    counts_[step - first_] += count;
  }

  // Calls visit(step, count) for each step that is not empty.
  template <typename Visit>
  void for_each(Visit visit) const {
    for (size_t at = 0; at < counts_.size(); ++at) {
      if (counts_[at] != 0) visit(first_ + at, counts_[at]);
    }
  }

 private:
  static constexpr int kStepBits = 6;

  void make_room_for(uint64_t step);

  uint64_t first_ = 0;
  std::vector<uint64_t> counts_;
};

struct StatsTotals {
  uint64_t name;
  uint64_t count;
  uint64_t cut;
  Ticks total;  // Without calls inside another of the same name.
  Ticks sum;
  Ticks self;
  Ticks min;
  Ticks max;
};

struct StatsRow {
  StatsTotals totals{};
  Histogram durations;
  uint32_t open = 0;  // Its spans on the stack of a StatsAggregator, which then need not search it. Not stored.
};

// A detached span of which only one end has been seen.
struct HalfSpan {
  // After a cut, `end` is the time of the cut, and the real end may still come.
  enum State : uint32_t { kDetached = 0, kCut = 1, kCutInsideItself = 2 };

  Key key;
  Ticks begin;  // 0 if it has not been seen.
  Ticks end;    // Likewise.
  NameId name;
  State state;
};

struct StatsTable {
  std::map<NameId, StatsRow> rows;
  std::map<Key, HalfSpan> halves;
  // Writers up to `writers` that are not in `next_sequence` have ended, and are wholly in the table.
  std::map<uint32_t, uint64_t> next_sequence;
  uint64_t writers = 0;
  uint64_t unpaired = 0;  // Spans too deep to be restated, or detached when `halves` was full.

  std::string encode() const;
  static StatsTable decode(std::string_view bytes);
};

}  // namespace opscope::recording

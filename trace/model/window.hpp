// Ways to say which part of a trace to read.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>

namespace opscope::trace {

// Both ends are included.
struct StepRange {
  uint64_t first;
  uint64_t last;
};

// The part of a trace that the user asked for. A negative time counts back from the end.
struct Selection {
  std::optional<int64_t> from_ns;
  std::optional<int64_t> to_ns;
  std::optional<StepRange> steps;
  std::string unit{};  // The scope whose calls are the steps. Empty if they are to be found.
};

// A range of the trace's time. It includes `from_ns` and excludes `to_ns`.
struct Window {
  static constexpr int64_t kNoEnd = std::numeric_limits<int64_t>::max();

  int64_t from_ns = 0;
  int64_t to_ns = kNoEnd;

  // Holds no time, until cover() widens it.
  static Window nothing() { return {kNoEnd, 0}; }

  bool is_everything() const { return from_ns <= 0 && to_ns == kNoEnd; }
  bool holds(int64_t ns) const { return ns >= from_ns && ns < to_ns; }
  Window intersect(const Window& other) const {
    return {std::max(from_ns, other.from_ns), std::min(to_ns, other.to_ns)};
  }
  void cover(int64_t begin_ns, int64_t end_ns) {
    from_ns = std::min(from_ns, begin_ns);
    to_ns = std::max(to_ns, end_ns);
  }
};

}  // namespace opscope::trace

// Spreads spans that overlap without nesting over as few lanes as it can. Use it from one thread.
#pragma once

#include <cstdint>
#include <functional>
#include <queue>
#include <utility>
#include <vector>

namespace opscope::trace {

class Lanes {
 public:
  // Spans must come in order of begin. Returns the lowest free lane, counting from 0.
  uint32_t place(int64_t begin_ns, int64_t end_ns) {
    for (; !busy_.empty() && busy_.top().first <= begin_ns; busy_.pop()) free_.push(busy_.top().second);
    if (free_.empty()) free_.push(static_cast<uint32_t>(busy_.size()));
    const uint32_t lane = free_.top();
    free_.pop();
    busy_.emplace(end_ns, lane);
    return lane;
  }

 private:
  template <typename T>
  using MinHeap = std::priority_queue<T, std::vector<T>, std::greater<>>;

  MinHeap<std::pair<int64_t, uint32_t>> busy_;  // Until when, and which.
  MinHeap<uint32_t> free_;
};

}  // namespace opscope::trace

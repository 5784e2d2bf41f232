// Assigns overlapping spans to lanes, so that the spans on one lane do not overlap. It is used for spans that do not
// nest. Each span takes the lowest free lane, which uses as few lanes as possible.
#pragma once

#include <cstdint>
#include <functional>
#include <queue>
#include <utility>
#include <vector>

namespace opscope::trace {

class Lanes {
 public:
  // Returns the span's lane, counting from 0. Spans must be placed in order of their begin.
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

  MinHeap<std::pair<int64_t, uint32_t>> busy_;  // The end time and the number of each lane in use.
  MinHeap<uint32_t> free_;
};

}  // namespace opscope::trace

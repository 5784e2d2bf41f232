// When the steps of one process began. Use each object from one thread.
#pragma once

#include <map>

#include "trace/model/events.hpp"

namespace opscope::exporters {

class StepMarks {
 public:
  void add(uint64_t number, int64_t begin_ns) { numbers_[begin_ns] = number; }

  // Nothing marks step 0, or a step that began before the part that is read, so it starts at `first_ns`.
  void complete(const trace::FileInfo& file_info, int64_t first_ns) {
    if (numbers_.empty() || !file_info.steps) return;
    const auto [begin_ns, number] = *numbers_.begin();
    if (file_info.steps->first < number && first_ns < begin_ns) add(number - 1, first_ns);
  }

  // By when they began.
  const std::map<int64_t, uint64_t>& numbers() const { return numbers_; }

 private:
  std::map<int64_t, uint64_t> numbers_;
};

}  // namespace opscope::exporters

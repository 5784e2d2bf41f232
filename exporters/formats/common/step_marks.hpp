// Collects the start times of one process's steps, for exports that draw each step as a span.
#pragma once

#include <map>

#include "trace/model/events.hpp"

namespace opscope::exporters {

class StepMarks {
 public:
  void add(uint64_t number, int64_t begin_ns) { numbers_[begin_ns] = number; }

  // Adds the step before the first mark, starting at `first_ns`. Step 0 has no mark, and neither has a step that began
  // before the selected part of the trace.
  void complete(const trace::FileInfo& file_info, int64_t first_ns) {
    if (numbers_.empty() || !file_info.steps) return;
    const auto [begin_ns, number] = *numbers_.begin();
    if (file_info.steps->first < number && first_ns < begin_ns) add(number - 1, first_ns);
  }

  // Maps each step's start time to its number.
  const std::map<int64_t, uint64_t>& numbers() const { return numbers_; }

 private:
  std::map<int64_t, uint64_t> numbers_;
};

}  // namespace opscope::exporters

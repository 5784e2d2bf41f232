// Compares a slow step with a typical one, name by name, to show where the extra time went. Different threads may
// compare steps of different processes at once.
#pragma once

#include <string>
#include <vector>

#include "analysis/explain/time_use.hpp"

namespace opscope::analysis {

struct NameInStep {
  uint64_t count = 0;
  int64_t self_ns = 0;
  int64_t total_ns = 0;
  // The next three describe the longest call.
  int64_t longest_ns = 0;
  std::string site;
  std::string input_sizes;
};

struct NameContrast {
  std::string name;
  trace::Category category = trace::Category::kOperator;
  NameInStep slow;
  NameInStep typical;

  int64_t extra_self_ns() const { return slow.self_ns - typical.self_ns; }
};

// Reads the process again. Returns one row per name, with the largest extra self time first.
std::vector<NameContrast> contrast_steps(trace::Trace& trace, size_t process, const TimedStep& slow,
                                         const TimedStep& typical);

// Returns up to four phrases that say where a slow step's extra time went, in this order: time outside operators, the
// longest span that a typical step lacks (such as "checkpoint"), and the spans whose self time grew most.
std::vector<std::string> describe_differences(const std::vector<NameContrast>& rows, uint64_t excess_ns);

}  // namespace opscope::analysis

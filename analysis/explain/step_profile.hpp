// Adds up what ran in a few chosen steps, name by name and place by place, in one more read of the process.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "trace/trace.hpp"

namespace opscope::analysis {

// The calls of one name from one module and line.
struct SiteInStep {
  int64_t self_ns = 0;
  int64_t longest_ns = 0;
  std::string input_sizes;  // Of the longest call.
};

struct Site {
  std::string module;
  std::string line;  // As in "model.py:212".

  bool operator<(const Site& other) const { return std::tie(module, line) < std::tie(other.module, other.line); }
};

struct NameInStep {
  uint64_t count = 0;
  int64_t self_ns = 0;
  int64_t total_ns = 0;
  std::map<Site, SiteInStep> sites;
};

using StepProfile = std::map<std::pair<std::string, trace::Category>, NameInStep>;

// Returns one profile for each of the indices into `steps`. Device work counts in the step that launched it.
std::vector<StepProfile> profile_steps(trace::Trace& trace, size_t process, const trace::Steps& steps,
                                       const std::vector<size_t>& indices);

}  // namespace opscope::analysis

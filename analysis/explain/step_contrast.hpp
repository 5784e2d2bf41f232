// Compares a slow step with a typical one, name by name, to show where the extra time went. Different threads may
// compare steps of different processes at once.
#pragma once

#include <string>
#include <vector>

#include "analysis/explain/job.hpp"
#include "analysis/explain/step_profile.hpp"

namespace opscope::analysis {

struct NameContrast {
  std::string name;
  trace::Category category = trace::Category::kOperator;
  NameInStep slow;
  NameInStep typical;

  int64_t extra_self_ns() const { return slow.self_ns - typical.self_ns; }
};

// Returns one row per name, with the largest extra self time first.
std::vector<NameContrast> contrast(const StepProfile& slow, const StepProfile& typical);
// The same, after reading the two steps again.
std::vector<NameContrast> contrast_steps(trace::Trace& trace, size_t process, const Job& job, const TimedStep& slow,
                                         const TimedStep& typical);

// As in "aten::mm (body) took 144 ms longer".
std::string describe_contrast(const NameContrast& row);
// Returns up to four phrases that say where a slow step's extra time went, in this order: time outside operators, the
// longest span that a typical step lacks (such as "checkpoint"), and the spans whose self time grew most.
std::vector<std::string> describe_differences(const std::vector<NameContrast>& rows, uint64_t excess_ns);
// Returns the innermost scope, other than `step_name`, that grew by more than `min_ns`, or "".
std::string scope_with_extra(const std::vector<NameContrast>& rows, uint64_t min_ns, std::string_view step_name);

}  // namespace opscope::analysis

// A change to try in a replay: something made faster, or a cause of lost time removed.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/finding.hpp"

namespace opscope::analysis {

struct Change {
  enum class Target : uint8_t {
    kPattern,
    kDataLoading,
    kGarbageCollection,
    kCompilation,
    kBlockingSync,
    kAllocation,
    kLaunch,
    kHostWork,
    kHostCommunication,
    kQueued,
    kSlowLaunch,
    kCommunication,
    kOptimizer,
    kGil,
    kPlainFloat32,
    kElementWiseChains,
    kUnfusedAttention,
    kLayoutConversions,
    kPageableCopies,
    kSlowProducts,
    // These five need a finding, which says where or how much.
    kStraggler,
    kFunction,
    kWaitInFunction,
    kAnyHostTime,
    kSlowSteps,
  };

  Target target = Target::kPattern;
  std::string text{};  // Says what changes, as in "aten::mm runs 2 times as fast".
  double kept = 0;     // The share of the target's time that remains.
  std::string pattern{};
  CodeLocation code{};
  uint32_t rank = 0;
  uint64_t budget_ns = 0;  // If not 0, just this much is taken out of the steps in all, and `kept` is ignored.

  bool needs_finding() const { return target >= Target::kStraggler; }
};

// Takes PATTERN=FACTOR. Throws BadUsage.
Change parse_speed_up(std::string_view text);
// Takes a cause of idle time or a finding's kind. Throws BadUsage for any other, and says which ones work.
Change parse_cause(std::string_view cause);
// Returns the change that fixes a finding, or nothing if a replay cannot tell what the fix would do.
std::optional<Change> fix_for(const Finding& finding);

}  // namespace opscope::analysis

// Counts steps, and decides which of them to record and which were slow.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "plugin/options/options.hpp"

namespace opscope::plugin {

enum class StepSource { kUser, kOptimizer };

class StepCounter {
 public:
  StepCounter(const std::optional<StepWindow>& window, const SlowStep& slow) : window_(window), slow_(slow) {}

  // Step 0 runs from the start to the first mark.
  uint64_t number() const { return number_; }
  bool is_in_window() const;
  // Optimizer steps count only until the job marks a step itself.
  bool counts(StepSource source) const { return source == StepSource::kUser || !user_counts_; }
  // Starts the next step. Returns whether the one that ended was slow.
  bool advance(StepSource source, int64_t now_ns);

 private:
  static constexpr size_t kRecent = 64;
  static constexpr size_t kMinForMedian = 5;

  bool is_slow(int64_t duration_ns) const;

  std::optional<StepWindow> window_;
  SlowStep slow_;
  uint64_t number_ = 0;
  bool user_counts_ = false;
  std::optional<int64_t> began_ns_;
  std::array<int64_t, kRecent> recent_ns_{};
  size_t timed_ = 0;
};

}  // namespace opscope::plugin

// Counts steps, and decides which of them to record and which were slow.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "base/duration_buckets.hpp"
#include "plugin/options/options.hpp"

namespace opscope::plugin {

enum class StepSource { kUser, kOptimizer };

// Judges each step or call against a fixed time, or against the median of the latest ones.
class SlowCalls {
 public:
  explicit SlowCalls(const SlowStep& limit) : limit_(limit) {}

  // Returns whether this one was slow.
  bool add(int64_t duration_ns);
  void clear() { timed_ = 0; }

 private:
  static constexpr size_t kRecent = 64;
  static constexpr size_t kMinForMedian = 5;

  bool is_slow(int64_t duration_ns) const;

  SlowStep limit_;
  std::array<int64_t, kRecent> recent_ns_{};
  size_t timed_ = 0;
};

class StepCounter {
 public:
  StepCounter(const std::optional<StepWindow>& window, const SlowStep& slow) : window_(window), slow_(slow) {}

  // Step 0 runs from the start to the first mark.
  uint64_t number() const { return number_; }
  bool is_in_window() const;
  // Of every step that has ended, except step 0.
  const DurationBuckets& times() const { return times_; }
  // Optimizer steps count only until the job marks a step itself.
  bool counts(StepSource source) const { return source == StepSource::kUser || !user_counts_; }
  // Starts the next step. Returns whether the one that ended was slow, not counting its `idle_ns`.
  bool advance(StepSource source, int64_t now_ns, int64_t idle_ns);

 private:
  std::optional<StepWindow> window_;
  SlowCalls slow_;
  DurationBuckets times_;
  uint64_t number_ = 0;
  bool user_counts_ = false;
  std::optional<int64_t> began_ns_;
};

}  // namespace opscope::plugin

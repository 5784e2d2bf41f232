#include "plugin/triggers/steps.hpp"

#include <algorithm>

namespace opscope::plugin {

bool StepCounter::is_in_window() const { return !window_ || window_->holds(number_); }

bool SlowCalls::add(int64_t duration_ns) {
  const bool slow = is_slow(duration_ns);
  recent_ns_[timed_++ % kRecent] = duration_ns;
  return slow;
}

bool SlowCalls::is_slow(int64_t duration_ns) const {
  if (limit_.ns != 0) return duration_ns > limit_.ns;
  if (limit_.times_median == 0 || timed_ < kMinForMedian) return false;
  auto sorted = recent_ns_;
  const size_t count = std::min(timed_, kRecent);
  std::nth_element(sorted.data(), sorted.data() + count / 2, sorted.data() + count);
  return static_cast<double>(duration_ns) > limit_.times_median * static_cast<double>(sorted[count / 2]);
}

bool StepCounter::advance(StepSource source, int64_t now_ns, int64_t idle_ns) {
  if (source == StepSource::kUser && !std::exchange(user_counts_, true)) {
    // This is the job's first call of step(). The optimizer steps counted so far were all part of its step 0.
    number_ = 0;
    slow_.clear();
    times_ = {};
    began_ns_.reset();
  }
  // Step 0 includes the job's start-up, so it never counts as slow.
  const int64_t duration_ns = std::max<int64_t>(now_ns - began_ns_.value_or(now_ns) - idle_ns, 0);
  const bool slow = began_ns_ && slow_.add(duration_ns);
  if (began_ns_) times_.add(duration_ns);
  began_ns_ = now_ns;
  ++number_;
  return slow;
}

}  // namespace opscope::plugin

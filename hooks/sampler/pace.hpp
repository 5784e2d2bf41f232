// Decides when the next sample is taken.
//
// - The pause between two samples is random, from half the period to one and a half. A loop in the job therefore cannot
//   stay in step with the sampler, whatever its own period.
// - Unless the user chose the rate, it falls by up to a half to keep the sampler under 1% of a core. If samples are
//   very costly, as with hundreds of busy threads, any rate falls.
// - When no operator has run for a minute, the job is idle or hung. Samples then thin out in proportion to that time,
//   so a day of it takes as much room as a few minutes of work.
#pragma once

#include <algorithm>
#include <cstdint>
#include <random>

namespace opscope::hooks::sampler {

class Pace {
 public:
  static constexpr int64_t kQuietAfterNs = 60'000'000'000;

  Pace(int64_t period_ns, bool is_thrifty, uint32_t seed)
      : period_ns_(static_cast<double>(period_ns)), is_thrifty_(is_thrifty), random_(seed) {}

  int64_t next_pause_ns() {
    const double thrift = is_thrifty_ ? std::clamp(mean_cost_ns_ / (kThriftyShare * period_ns_), 1.0, 2.0) : 1;
    const double period_ns = period_ns_ * std::clamp(mean_cost_ns_ / kMaxCostNs, thrift, kMaxSlowdown);
    return static_cast<int64_t>(period_ns * std::uniform_real_distribution(0.5, 1.5)(random_));
  }

  void add_cost(int64_t cpu_ns, uint64_t samples) {
    if (samples > 0) mean_cost_ns_ = static_cast<double>(cpu_ns) / static_cast<double>(samples);
  }

  // `activity` is a number that changes whenever an operator is recorded.
  void note_activity(int64_t now_ns, uint64_t activity) {
    if (activity != activity_ || active_at_ns_ == 0) active_at_ns_ = now_ns;
    activity_ = activity;
  }
  bool is_quiet(int64_t now_ns) const { return now_ns - active_at_ns_ > kQuietAfterNs; }

  // Whether something that is normally done every `period_ns`, and was last done at `last_ns`, should be left out.
  bool leaves_out(int64_t now_ns, int64_t last_ns, int64_t period_ns) const {
    const double thinning = static_cast<double>(now_ns - active_at_ns_) / kQuietAfterNs;
    return thinning > 1 && static_cast<double>(now_ns - last_ns) < thinning * static_cast<double>(period_ns);
  }

 private:
  static constexpr double kThriftyShare = 0.009;
  static constexpr double kMaxCostNs = 300'000;
  static constexpr double kMaxSlowdown = 20;

  double period_ns_;
  bool is_thrifty_;
  std::minstd_rand random_;
  double mean_cost_ns_ = 0;
  uint64_t activity_ = 0;
  int64_t active_at_ns_ = 0;
};

}  // namespace opscope::hooks::sampler

#include "hooks/sampler/tracer.hpp"

#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/background_thread.hpp"
#include "hooks/sampler/pace.hpp"
#include "hooks/sampler/system_counters.hpp"
#include "hooks/sampler/thread_sampler.hpp"
#include "recording/live/bus_errors.hpp"
#include "recording/write/channel.hpp"

namespace opscope::hooks {
namespace sampler {
namespace {

constexpr uint32_t kDefaultStackRate = 100;
// The counters wait this long for a sample's wake-up, before they get one of their own.
constexpr int64_t kCounterSlackNs = 20'000'000;
constexpr int64_t kReviewPeriodNs = 500'000'000;

// The work of the sampler's thread. It lives on that thread, because it owns descriptors of that thread's table.
class Schedule {
 public:
  Schedule(std::optional<uint32_t> rate, bool writes_use)
      : period_ns_(rate != 0U ? 1'000'000'000 / rate.value_or(kDefaultStackRate) : 0),
        pace_(period_ns_, !rate, static_cast<uint32_t>(monotonic_ns())),
        counters_(writes_use) {}

  // Does what is due, and returns when to be called again.
  int64_t run(int64_t now_ns) {
    review(now_ns);
    if (period_ns_ != 0 && now_ns >= next_sample_ns_) sample(now_ns);
    if (now_ns >= next_counters_ns_) {
      next_counters_ns_ = now_ns + SystemCounters::kPeriodNs;
      if (!pace_.leaves_out(now_ns, counted_at_ns_, SystemCounters::kPeriodNs)) {
        counters_.next_period(counted_at_ns_ = now_ns);
      }
    }
    if (samples_ % 4 == 0) counters_.watch_memory(now_ns);
    return period_ns_ != 0 ? std::min(next_sample_ns_, next_counters_ns_ + kCounterSlackNs) : next_counters_ns_;
  }

  void pause() {
    threads_.pause();
    counters_.end_period(monotonic_ns());
  }

 private:
  void sample(int64_t now_ns) {
    next_sample_ns_ = now_ns + pace_.next_pause_ns();
    ++samples_;
    if (pace_.leaves_out(now_ns, sampled_at_ns_, period_ns_)) return threads_.skip();
    threads_.sample(sampled_at_ns_ = now_ns);
  }

  // While the job is quiet, every wake-up looks for a new operator, so that the full rate returns at once.
  void review(int64_t now_ns) {
    const bool is_due = now_ns - reviewed_at_ns_ >= kReviewPeriodNs;
    if (is_due || pace_.is_quiet(now_ns)) pace_.note_activity(now_ns, recording::Channel::instance().thread_activity());
    if (!is_due) return;
    reviewed_at_ns_ = now_ns;
    const int64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    pace_.add_cost(cpu_ns - std::exchange(cpu_ns_, cpu_ns), std::exchange(samples_, 0));
  }

  const int64_t period_ns_;
  Pace pace_;
  SystemCounters counters_;
  ThreadSampler threads_;
  int64_t next_sample_ns_ = 0;
  int64_t next_counters_ns_ = 0;
  int64_t sampled_at_ns_ = 0;
  int64_t counted_at_ns_ = 0;
  int64_t reviewed_at_ns_ = 0;
  int64_t cpu_ns_ = 0;
  uint64_t samples_ = 0;  // Since the last review.
};

// start() and stop() only set a flag, so that enabling and disabling stay quick. Neither shortens a pause between two
// samples, so frequent switches cannot raise the rate.
class Sampler final : public Tracer {
 public:
  Sampler(std::optional<uint32_t> rate, bool writes_use) : rate_(rate), writes_use_(writes_use) {}
  ~Sampler() override { finish(false); }

  void start() noexcept override { set(&Sampler::started_, true); }
  void stop() noexcept override { set(&Sampler::started_, false); }

  void finish(bool /*exiting*/) noexcept override {
    set(&Sampler::finished_, true);
    if (thread_.joinable()) thread_.join();
  }

 private:
  void set(bool Sampler::*flag, bool value) noexcept {
    const std::lock_guard lock(mutex_);
    this->*flag = value;
    if (is_parked_ || finished_) changed_.notify_one();
  }

  void run() noexcept try {
    if (!wait_for_start()) return;
    // The live file's descriptor is kept, for the handler of SIGBUS and to reserve disk space for names.
    use_own_descriptors(recording::bus_errors::watched_descriptor());
    Schedule schedule(rate_, writes_use_);
    do {
      while (sleep_until(schedule.run(monotonic_ns()))) continue;
      schedule.pause();
    } while (wait_for_start());
  } catch (const std::bad_alloc&) {
    recording::Channel::instance().put_samples(recording::RecordKind::kSamplesPaused, recording::read_ticks(), {},
                                               false);
  }

  bool wait_for_start() {
    std::unique_lock lock(mutex_);
    is_parked_ = true;
    changed_.wait(lock, [this] { return started_ || finished_; });
    is_parked_ = false;
    return !finished_;
  }

  // Returns whether the profiler is still enabled.
  bool sleep_until(int64_t ns) {
    std::unique_lock lock(mutex_);
    const std::chrono::steady_clock::time_point until{std::chrono::nanoseconds(ns)};
    return !changed_.wait_until(lock, until, [this] { return finished_; }) && started_;
  }

  const std::optional<uint32_t> rate_;
  const bool writes_use_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool started_ = false;
  bool finished_ = false;
  bool is_parked_ = false;
  std::thread thread_ = start_background_thread("opscope-sampler", [this] { run(); });
};

}  // namespace
}  // namespace sampler

std::unique_ptr<Tracer> make_sampler(const TracerSettings& settings, Metadata& metadata) {
  if (!settings.system && settings.stack_rate == 0U) return nullptr;
  if (settings.stack_rate != 0U)
    metadata["stack_rate"] = std::to_string(settings.stack_rate.value_or(sampler::kDefaultStackRate));
  return std::make_unique<sampler::Sampler>(settings.stack_rate, settings.system);
}

}  // namespace opscope::hooks

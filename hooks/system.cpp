#include "hooks/system.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cmath>
#include <condition_variable>
#include <cstring>
#include <ctime>
#include <mutex>
#include <numeric>

#include "base/background_thread.hpp"
#include "hooks/tracks.hpp"

namespace opscope::hooks {
namespace {

constexpr std::chrono::milliseconds kSamplePeriod{100};

struct SystemUse {
  int64_t monotonic_ns = recording::monotonic_ns();
  int64_t process_ns = 0;
  uint64_t busy_jiffies = 0;
  uint64_t all_jiffies = 0;
  uint64_t resident_bytes = 0;
};

// The files are opened each time, because the job may close any descriptor.
std::array<uint64_t, 8> first_numbers_of(const char* path) {
  std::array<char, 256> text{};
  const File file(path, O_RDONLY);
  std::array<uint64_t, 8> numbers{};
  if (!file || read(file.descriptor(), text.data(), text.size() - 1) <= 0) return numbers;
  char* at = text.data() + std::strcspn(text.data(), "0123456789");
  for (uint64_t& number : numbers) number = std::strtoull(at, &at, 10);
  return numbers;
}

SystemUse read_system_use() {
  SystemUse use;
  timespec time{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  use.process_ns = time.tv_sec * 1'000'000'000 + time.tv_nsec;
  const auto jiffies = first_numbers_of("/proc/stat");
  use.all_jiffies = std::accumulate(jiffies.begin(), jiffies.end(), uint64_t{0});
  use.busy_jiffies = use.all_jiffies - jiffies[3] - jiffies[4];  // Idle, and waiting for I/O.
  use.resident_bytes = first_numbers_of("/proc/self/statm")[1] * static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
  return use;
}

// start() and stop() only set a flag, so that enabling and disabling stay quick. The thread takes even the first
// sample.
class SystemTracer : public Tracer {
 public:
  ~SystemTracer() override { finish(false); }

  void start() noexcept override { set(&SystemTracer::started_, true); }
  void stop() noexcept override { set(&SystemTracer::started_, false); }
  void finish(bool /*exiting*/) noexcept override {
    set(&SystemTracer::finished_, true);
    if (thread_.joinable()) thread_.join();
  }

 private:
  void set(bool SystemTracer::*flag, bool value) noexcept {
    const std::lock_guard lock(mutex_);
    this->*flag = value;
    changed_.notify_one();
  }

  void run() {
    while (wait_for_start()) {
      SystemUse use = read_system_use();
      do {
        use = sample_period(use);
      } while (is_running());
    }
  }

  bool wait_for_start() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return started_ || finished_; });
    return !finished_;
  }

  bool is_running() {
    const std::lock_guard lock(mutex_);
    return started_ && !finished_;
  }

  // Waits for one period, and writes its samples. An enable or disable does not end the period, so frequent ones cannot
  // raise the sampling rate. A counter holds its value until its next sample, so the samples get the time of the
  // period's start.
  SystemUse sample_period(const SystemUse& before) {
    const auto write = [&](tracks::NameId counter, double value) {
      tracks::write_counter(counter, tracks::kMonotonicClock, before.monotonic_ns, value);
    };
    if (before.resident_bytes != 0) write(resident_, static_cast<double>(before.resident_bytes));
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, kSamplePeriod, [this] { return finished_; });
    lock.unlock();
    const SystemUse after = read_system_use();
    const auto percent = [](auto part, auto whole) {
      return std::round(1000 * static_cast<double>(part) / static_cast<double>(whole)) / 10;
    };
    // The kernel counts in ticks of its own, so a shorter period would show noise.
    if (const int64_t ns = after.monotonic_ns - before.monotonic_ns; ns >= 10'000'000) {
      write(process_, percent(after.process_ns - before.process_ns, ns));
      if (after.all_jiffies > before.all_jiffies && after.busy_jiffies >= before.busy_jiffies) {
        write(system_, std::min(100.0, percent(after.busy_jiffies - before.busy_jiffies,
                                               after.all_jiffies - before.all_jiffies)));
      }
    }
    return after;
  }

  const tracks::NameId process_ = tracks::counter("process CPU", "%");
  const tracks::NameId system_ = tracks::counter("system CPU", "%");
  const tracks::NameId resident_ = tracks::counter("resident memory", "bytes");
  std::mutex mutex_;
  std::condition_variable changed_;
  bool started_ = false;
  bool finished_ = false;
  std::thread thread_ = start_background_thread("opscope-system", [this] { run(); });
};

}  // namespace

std::unique_ptr<Tracer> make_system_tracer(const TracerSettings& settings, Metadata& /*metadata*/) {
  return settings.system ? std::make_unique<SystemTracer>() : nullptr;
}

}  // namespace opscope::hooks

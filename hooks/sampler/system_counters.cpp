#include "hooks/sampler/system_counters.hpp"

#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/excess.hpp"
#include "base/monotonic_clock.hpp"

namespace opscope::hooks::sampler {
namespace {

constexpr int64_t kMaxLimitsPeriodNs = 4'000'000'000;
// The kernel counts in ticks of its own, so a shorter period would show noise.
constexpr int64_t kMinCounterPeriodNs = 10'000'000;

double percent_of(auto part, auto whole) {
  return std::round(1000 * static_cast<double>(part) / static_cast<double>(whole)) / 10;
}

uint64_t page_bytes() { return static_cast<uint64_t>(sysconf(_SC_PAGESIZE)); }

}  // namespace

SystemCounters::Use SystemCounters::read_use(int64_t now_ns) {
  Use use;
  use.ns = now_ns;
  if (throttling_file_) use.throttling = parse_throttling(throttling_file_->read());
  if (!writes_use_) return use;
  use.process_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
  const auto jiffies = numbers_in(machine_file_.read());
  use.all_jiffies = std::accumulate(jiffies.begin(), jiffies.end(), uint64_t{0});
  use.busy_jiffies = use.all_jiffies - jiffies[3] - jiffies[4];  // Idle, and waiting for I/O.
  return use;
}

void SystemCounters::write_period(const Use& before, const Use& after) const {
  const auto write = [&](tracks::NameId counter, double value) {
    tracks::write_counter(counter, tracks::kMonotonicClock, before.ns, value);
  };
  if (after.ns - before.ns < kMinCounterPeriodNs) return;
  if (const Throttling& from = before.throttling; from.periods > 0 && after.throttling.periods > from.periods) {
    write(throttled_, std::min(100.0, percent_of(after.throttling.throttled_periods - from.throttled_periods,
                                                 after.throttling.periods - from.periods)));
  }
  if (!writes_use_) return;
  write(process_, percent_of(after.process_ns - before.process_ns, after.ns - before.ns));
  if (after.all_jiffies > before.all_jiffies && after.busy_jiffies >= before.busy_jiffies) {
    write(system_, std::min(100.0, percent_of(after.busy_jiffies - before.busy_jiffies,
                                              after.all_jiffies - before.all_jiffies)));
  }
}

// The pages of mapped files count as resident, so reading through a mapped dataset would look like a leak.
void SystemCounters::write_memory(int64_t now_ns) {
  const std::string_view status = writes_use_ ? status_file_.read() : "";
  const uint64_t bytes = number_after(status, "VmRSS:") << 10;
  if (bytes == 0) return;
  highest_bytes_ = std::max(highest_bytes_, bytes);
  tracks::write_counter(resident_, tracks::kMonotonicClock, now_ns, static_cast<double>(bytes));
  const uint64_t own_bytes = excess(bytes, number_after(status, "RssFile:") << 10);
  tracks::write_counter(allocated_, tracks::kMonotonicClock, now_ns, static_cast<double>(own_bytes));
}

void SystemCounters::watch_memory(int64_t now_ns) {
  const uint64_t bytes = writes_use_ ? numbers_in(memory_file_.read())[1] * page_bytes() : 0;
  if (bytes > highest_bytes_ + highest_bytes_ / 50) write_memory(now_ns);
}

void SystemCounters::update_metadata(const std::string& key, const std::string& value) {
  if (std::exchange(metadata_[key], value) != value) tracks::set_metadata(key, value);
}

// A job may change its affinity or its group after it has started, so the limits are checked again now and then.
void SystemCounters::check_limits() {
  const std::string groups(KernelFile("/proc/self/cgroup").read());
  const ContainerLimits limits = find_limits(groups, "/sys/fs/cgroup");
  if (std::exchange(cpu_folder_, limits.cpu_folder) != limits.cpu_folder) {
    throttling_file_.reset();
    if (!cpu_folder_.empty()) throttling_file_.emplace(cpu_folder_ + "/cpu.stat");
  }
  const uint64_t machine_bytes = numbers_in(KernelFile("/proc/meminfo").read())[0] << 10;
  const bool has_limit = limits.memory_bytes != 0 && (machine_bytes == 0 || limits.memory_bytes < machine_bytes);
  update_metadata("cpu_limit_cores", limits.cores != 0 ? fmt::format("{:g}", limits.cores) : "");
  update_metadata("memory_limit_bytes", has_limit ? std::to_string(limits.memory_bytes) : "");
  update_metadata("machine_memory_bytes", machine_bytes != 0 ? std::to_string(machine_bytes) : "");
  if (cpu_set_t cores; sched_getaffinity(getpid(), sizeof cores, &cores) == 0) {
    update_metadata("cores", std::to_string(CPU_COUNT(&cores)));
  }
}

void SystemCounters::next_period(int64_t now_ns) {
  write_memory(now_ns);
  if (now_ns >= next_limits_ns_) {
    check_limits();
    next_limits_ns_ = now_ns + limits_period_ns_;
    limits_period_ns_ = std::min(2 * limits_period_ns_, kMaxLimitsPeriodNs);
  }
  const Use use = read_use(now_ns);
  if (start_) write_period(*start_, use);
  start_ = use;
}

void SystemCounters::end_period(int64_t now_ns) {
  if (start_) write_period(*start_, read_use(now_ns));
  start_.reset();
}

}  // namespace opscope::hooks::sampler

// Writes the counters of CPU use, throttling and resident memory, and keeps the process's limits in the metadata.
//
// A counter holds its value until its next one, so a value that describes a period gets the time of the period's start.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "hooks/sampler/container.hpp"
#include "hooks/sampler/kernel_file.hpp"
#include "hooks/tracks.hpp"

namespace opscope::hooks::sampler {

class SystemCounters {
 public:
  static constexpr int64_t kPeriodNs = 100'000'000;

  // Without `writes_use`, only the limits and the throttling are recorded.
  explicit SystemCounters(bool writes_use) : writes_use_(writes_use) {}

  // Ends the current period, if there is one, and starts the next.
  void next_period(int64_t now_ns);
  void end_period(int64_t now_ns);
  // Writes the resident memory if it is at a new high, so that the size is known if the job is killed for it.
  void watch_memory(int64_t now_ns);

 private:
  struct Use {
    int64_t ns = 0;
    int64_t process_ns = 0;
    uint64_t busy_jiffies = 0;
    uint64_t all_jiffies = 0;
    Throttling throttling;
  };

  Use read_use(int64_t now_ns);
  void write_period(const Use& before, const Use& after) const;
  void write_memory(int64_t now_ns);
  void check_limits();
  void update_metadata(const std::string& key, const std::string& value);

  const bool writes_use_;
  const tracks::NameId process_ = tracks::counter("process CPU", "%");
  const tracks::NameId system_ = tracks::counter("system CPU", "%");
  const tracks::NameId throttled_ = tracks::counter("CPU throttled", "%");
  const tracks::NameId resident_ = tracks::counter("resident memory", "bytes");
  const tracks::NameId allocated_ = tracks::counter("resident memory without files", "bytes");
  KernelFile status_file_{"/proc/self/status"};
  KernelFile machine_file_{"/proc/stat"};
  KernelFile memory_file_{"/proc/self/statm"};
  std::optional<KernelFile> throttling_file_;
  std::string cpu_folder_;
  std::optional<Use> start_;
  uint64_t highest_bytes_ = 0;
  int64_t next_limits_ns_ = 0;
  int64_t limits_period_ns_ = 5 * kPeriodNs;
  std::map<std::string, std::string> metadata_;
};

}  // namespace opscope::hooks::sampler

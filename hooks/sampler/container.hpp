// The limits that this process's control groups put on its CPU time and memory, in version 1 or 2 of that interface.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace opscope::hooks::sampler {

struct ContainerLimits {
  double cores = 0;           // The CPU quota, or 0 if there is none.
  std::string cpu_folder;     // Of the group that has that quota.
  uint64_t memory_bytes = 0;  // 0 if there is no limit.
};

// Returns the tightest limits among the process's groups and their ancestors. `groups` is the text of
// /proc/self/cgroup, and `root` the folder in which the groups are mounted.
ContainerLimits find_limits(std::string_view groups, const std::string& root);

// A CPU quota is granted anew in each period, usually of 100 ms.
struct Throttling {
  uint64_t periods = 0;
  uint64_t throttled_periods = 0;
};
// `text` is that of a group's cpu.stat.
Throttling parse_throttling(std::string_view text);

}  // namespace opscope::hooks::sampler

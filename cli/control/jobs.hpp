// Finds the profiled processes in a process tree, and asks them for their status.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/duration_buckets.hpp"

namespace opscope::cli {

struct JobStatus {
  pid_t pid = 0;
  std::string state;
  std::string mode;
  uint64_t step = 0;
  uint64_t dropped = 0;
  uint64_t snapshots = 0;
  uint64_t size_bytes = 0;
  std::string path;
  int64_t enabled_ns = 0;
  DurationBuckets step_times{};
  std::map<std::string, DurationBuckets> request_times{};  // By the scope's name, which is printable.
};

using Jobs = std::map<pid_t, JobStatus>;

// The process and its descendants, parents first. Throws if there is no such process.
std::vector<pid_t> process_tree(pid_t root);

// Sends "status", "enable" or "disable". Returns the status after it, or nullopt if the process has no profiler.
std::optional<JobStatus> ask_status(pid_t pid, std::string_view verb = "status");

// Returns no jobs if the root process has ended, which can happen at any point during this call.
Jobs jobs_left_of(pid_t root);
// Throws if there is no such process.
Jobs jobs_under(pid_t root);

[[noreturn]] void fail_for_no_profiler(pid_t root);

}  // namespace opscope::cli

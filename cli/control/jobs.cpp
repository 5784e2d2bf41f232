#include "cli/control/jobs.hpp"

#include <filesystem>
#include <map>
#include <sstream>

#include "base/failure.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "plugin/control/client.hpp"

namespace opscope::cli {

std::vector<pid_t> process_tree(pid_t root) {
  std::multimap<pid_t, pid_t> children;
  bool exists = false;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const auto pid = parse_number<pid_t>(entry.path().filename().string());
    if (!pid) continue;
    exists = exists || *pid == root;
    if (const auto parent = parent_of(*pid)) children.emplace(*parent, *pid);
  }
  if (!exists)
    throw Failure("there is no process {}; if the job has ended, read its recording with `opscope info`", root);

  std::vector<pid_t> tree{root};
  for (size_t next = 0; next < tree.size(); ++next) {
    while (const auto child = children.extract(tree[next])) tree.push_back(child.mapped());
  }
  return tree;
}

std::optional<JobStatus> ask_status(pid_t pid, std::string_view verb) {
  const auto reply = plugin::ask_profiler(pid, verb);
  if (!reply) return std::nullopt;
  std::map<std::string, std::string> values;
  std::istringstream lines(*reply);
  JobStatus job;
  for (std::string key; std::getline(lines, key, '\t');) {
    std::getline(lines, values[key], key == "path" ? '\0' : '\n');
    std::istringstream value(values[key]);
    if (key == "step_times") job.step_times.read(value);
    if (key != "request_times") continue;
    DurationBuckets times;
    times.read(value);
    job.request_times[values[key].substr(times.text().size())] = times;
  }
  const auto number = [&](const char* key) { return parse_number<uint64_t>(values[key]).value_or(0); };
  job.pid = pid;
  job.state = values["state"];
  job.mode = values["mode"];
  job.step = number("step");
  job.dropped = number("dropped");
  job.snapshots = number("snapshots");
  job.size_bytes = number("size_bytes");
  job.path = values["path"];
  job.enabled_ns = static_cast<int64_t>(number("enabled_ns"));
  return job;
}

Jobs jobs_under(pid_t root) {
  Jobs jobs;
  for (const pid_t pid : process_tree(root)) {
    if (const auto job = ask_status(pid)) jobs[pid] = *job;
  }
  return jobs;
}

Jobs jobs_left_of(pid_t root) {
  try {
    return jobs_under(root);
  } catch (const Failure&) {
    if (std::filesystem::exists(fmt::format("/proc/{}", root))) throw;
    return {};
  }
}

void fail_for_no_profiler(pid_t root) {
  throw Failure(
      "no profiler is running in process {} or its descendants; start the job with `opscope run --paused`, or "
      "wait until it has loaded torch",
      root);
}

}  // namespace opscope::cli

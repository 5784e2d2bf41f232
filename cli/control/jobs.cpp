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
  for (std::string key; std::getline(lines, key, '\t');) std::getline(lines, values[key], key == "path" ? '\0' : '\n');
  const auto number = [&](const char* key) { return parse_number<uint64_t>(values[key]).value_or(0); };
  return JobStatus{pid,
                   values["state"],
                   values["mode"],
                   number("step"),
                   number("dropped"),
                   number("snapshots"),
                   number("size_bytes"),
                   values["path"]};
}

void fail_for_no_profiler(pid_t root) {
  throw Failure(
      "no profiler is running in process {} or its descendants; start the job with `opscope run --paused`, or "
      "wait until it has loaded torch",
      root);
}

}  // namespace opscope::cli

#include "cli/control/ctl_command.hpp"

#include <filesystem>

#include "base/failure.hpp"
#include "cli/control/jobs.hpp"
#include "cli/read_commands.hpp"
#include "exporters/output/json.hpp"
#include "exporters/text/table.hpp"
#include "exporters/text/text.hpp"
#include "plugin/control/client.hpp"
#include "plugin/options/output_path.hpp"

namespace opscope::cli {
namespace {

using exporters::Align;
using exporters::JsonObject;

// The first process writes to the path as given. The others add their pid, unless the path already differs by process.
std::string snapshot_path_for(pid_t pid, const std::string& asked, bool first) {
  if (asked.empty()) return asked;
  std::filesystem::path path = plugin::absolute_output(asked);
  const bool differs = asked.find("{pid}") != std::string::npos || asked.find("{rank}") != std::string::npos;
  if (first || differs || asked.ends_with('/') || std::filesystem::is_directory(asked)) return path;
  return path.replace_extension(std::to_string(pid) + path.extension().string());
}

class Replies {
 public:
  Replies() { table_.add_row({"pid", "state", "mode", "step", "dropped", "snapshots", "size", "recording"}); }

  void add_status(const JobStatus& job) {
    table_.add_row({std::to_string(job.pid), job.state, job.mode, std::to_string(job.step),
                    exporters::format_count(job.dropped), std::to_string(job.snapshots),
                    exporters::format_size(job.size_bytes), job.path});
    objects_.push_back(JsonObject()
                           .add("pid", job.pid)
                           .add("enabled", job.state == "enabled")
                           .add("state", job.state)
                           .add("mode", job.mode)
                           .add("step", job.step)
                           .add("dropped", job.dropped)
                           .add("snapshots", job.snapshots)
                           .add("size_bytes", job.size_bytes)
                           .add("path", job.path));
  }

  void add_snapshot(pid_t pid, const std::string& path) {
    snapshots_ += exporters::printable(path) + "\n";
    objects_.push_back(JsonObject().add("pid", pid).add("snapshot", path));
  }

  bool empty() const { return objects_.empty(); }
  std::string text() const { return snapshots_.empty() ? table_.text() : snapshots_; }
  std::string json() const { return JsonObject().add("processes", objects_).text() + "\n"; }

 private:
  exporters::Table table_{{Align::kRight, Align::kLeft, Align::kLeft, Align::kRight, Align::kRight, Align::kRight,
                           Align::kRight, Align::kLeft}};
  std::string snapshots_;
  std::vector<JsonObject> objects_;
};

}  // namespace

int ctl_command(pid_t root, const std::string& action, const std::string& path, bool json) {
  if (!path.empty() && action != "snapshot") throw BadUsage("only snapshot takes a path; leave out '{}'", path);
  Replies replies;
  bool failed = false;
  for (const pid_t pid : process_tree(root)) {
    try {
      if (action != "snapshot") {
        if (const auto job = ask_status(pid, action)) replies.add_status(*job);
      } else if (const auto written =
                     plugin::ask_profiler(pid, action, snapshot_path_for(pid, path, replies.empty()))) {
        replies.add_snapshot(pid, *written);
      }
    } catch (const Failure& failure) {
      warn(exporters::printable(failure.what()));
      failed = true;
    }
  }
  if (!replies.empty()) print_result(json ? replies.json() : replies.text());
  if (replies.empty() && !failed) fail_for_no_profiler(root);
  return failed ? 1 : 0;
}

}  // namespace opscope::cli

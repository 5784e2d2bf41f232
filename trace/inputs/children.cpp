#include "trace/inputs/children.hpp"

#include <fcntl.h>

#include <algorithm>

#include "base/failure.hpp"
#include "base/scratch.hpp"
#include "recording/read/file_state.hpp"
#include "trace/replay/recording_source.hpp"

namespace opscope::trace {
namespace {

bool is_child_of(Source& child, Source& parent) {
  const Process process = child.process();
  const double after_ns = static_cast<double>(child.start_wall_ns()) - static_cast<double>(parent.start_wall_ns());
  return process.parent_pid == parent.process().pid && process.host == parent.process().host && !child.is_snapshot() &&
         after_ns >= 0 && after_ns <= static_cast<double>(parent.duration_ns());
}

}  // namespace

std::vector<std::unique_ptr<Source>> open_children(Source& parent, size_t limit) {
  const std::string pid = std::to_string(parent.process().pid);
  std::vector<std::pair<uint64_t, std::string>> candidates;
  std::error_code ignored;
  for (const auto& path : paths_in(std::filesystem::absolute(parent.path(), ignored).parent_path())) {
    if (path.extension() != ".opscope") continue;
    const File file(path, O_RDONLY | O_NONBLOCK);
    if (file.is_regular() && recording::opening_metadata(file, "parent_pid") == pid) {
      candidates.emplace_back(file.size(), path);
    }
  }
  std::ranges::sort(candidates, std::greater());
  std::vector<std::unique_ptr<Source>> children;
  for (const auto& [size, path] : candidates) {
    if (children.size() == limit) break;
    try {
      if (auto child = open_recording(path); is_child_of(*child, parent)) children.push_back(std::move(child));
    } catch (const Failure&) {  // The user did not name this file, and the answer only has less detail without it.
    }
  }
  return children;
}

}  // namespace opscope::trace

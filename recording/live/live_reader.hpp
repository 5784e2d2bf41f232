// Copies what a live file holds, whether or not its writer is still running. Any thread may call these.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "recording/format/layout.hpp"

namespace opscope::recording {

struct LiveFileCopy {
  std::string journal;
  Ending ending{};
  bool cut_short = false;
  std::vector<std::unique_ptr<Chunk>> chunks;
};

std::optional<LiveHeader> read_live_header(const std::string& path);

// Nothing if there is no live file beside this recording, or it is another's.
std::optional<LiveFileCopy> read_live_file(const std::string& recording_path, uint64_t id);

}  // namespace opscope::recording

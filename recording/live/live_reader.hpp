// Copies the contents of a live file, whether or not its process is still running.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "recording/format/layout.hpp"

namespace opscope::recording {

struct LiveFileCopy {
  std::string journal;      // Without the steps.
  std::vector<Mark> steps;  // Their checksums are still to be checked.
  Ending ending{};
  bool cut_short = false;
  std::vector<std::unique_ptr<Chunk>> chunks;
};

std::optional<LiveHeader> read_live_header(const std::string& path);

// Returns nothing if the recording has no live file, or if the live file belongs to a recording with another id.
std::optional<LiveFileCopy> read_live_file(const std::string& recording_path, uint64_t id);

}  // namespace opscope::recording

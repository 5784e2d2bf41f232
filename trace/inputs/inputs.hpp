// Opens the files and folders that a user names, so that no span counts twice. Any thread may call it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "trace/model/source.hpp"

namespace opscope::trace {

using Sources = std::vector<std::unique_ptr<Source>>;

struct Inputs {
  Sources sources;  // Oldest first.
  // Each of these is a path, a colon and the reason.
  std::vector<std::string> repeats;  // Left out because their spans are in a source.
  std::vector<std::string> unread;   // Look like traces, and their spans are in none.
  bool has_folder = false;
};

// Throws for a named file that cannot be read. In a folder such a file is listed as unread.
Inputs open_inputs(const std::vector<std::string>& paths, const Opener& opener);

void sort_by_start(Sources& sources);

}  // namespace opscope::trace

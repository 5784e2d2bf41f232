// Opens the files and folders that the user named. No span may count twice, so copies, snapshots and exports are left
// out if the run that they came from is among the inputs.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "trace/model/source.hpp"

namespace opscope::trace {

using Sources = std::vector<std::unique_ptr<Source>>;

struct Inputs {
  Sources sources;  // Oldest first.
  // Each entry of the next two lists has the form "path: reason".
  std::vector<std::string> repeats;  // Files left out because one of the sources has the same spans.
  std::vector<std::string> unread;   // Files that look like traces, but whose spans were not read.
  bool has_folder = false;
};

// Throws if a file that was named directly cannot be read. An unreadable file inside a folder is listed in `unread`.
Inputs open_inputs(const std::vector<std::string>& paths, const Opener& opener);

void sort_by_start(Sources& sources);

}  // namespace opscope::trace

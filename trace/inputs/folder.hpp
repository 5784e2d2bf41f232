// Sorts out what a folder holds: files to open, things that look like traces and will not be read, and the rest. Any
// thread may call these.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "trace/model/source.hpp"

namespace opscope::trace {

// Each list is in order of name.
struct FolderListing {
  std::vector<std::string> inputs;  // They look like traces, but may not open.
  std::vector<std::string> live_files;
  std::vector<std::string> subfolders;
};

FolderListing list_folder(const std::string& folder, const Opener& opener);

// The first trace in or below a folder that `is_wanted`, or nothing. It goes by breadth, and gives up after a few
// thousand entries, since the folder may be a data set.
std::optional<std::string> find_trace_below(const std::string& folder, const Opener& opener,
                                            const std::function<bool(const std::string& path)>& is_wanted);

}  // namespace opscope::trace

// Finds the traces in a folder that the user named. It also finds the live files and subfolders there, so that the
// caller can warn about traces that will not be read.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "trace/model/source.hpp"

namespace opscope::trace {

// Each list is sorted by name.
struct FolderListing {
  std::vector<std::string> inputs;  // Files that look like traces. Opening one may still fail.
  std::vector<std::string> live_files;
  std::vector<std::string> subfolders;
};

FolderListing list_folder(const std::string& folder, const Opener& opener);

// Returns the first trace in or below `folder` for which `is_wanted` is true, or nullopt. The search is breadth-first.
// It gives up after a few thousand entries, because the folder may be a large data set.
std::optional<std::string> find_trace_below(const std::string& folder, const Opener& opener,
                                            const std::function<bool(const std::string& path)>& is_wanted);

}  // namespace opscope::trace

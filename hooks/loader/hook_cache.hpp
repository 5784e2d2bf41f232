// Builds the hook for a LibTorch once, and keeps it. Any number of threads and processes may call it at once.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "hooks/loader/libtorch.hpp"

namespace opscope::hooks {

// For messages, as in "operator hook" and "shapes hook".
std::string title_of_part(std::string_view part);

// The path of a part of the hook for this LibTorch, which is built first if it is missing or `rebuild` is set.
std::filesystem::path cached_hook(const LibTorch& torch, std::string_view part, bool rebuild);

// The same for every part but the operator hook.
std::vector<std::filesystem::path> cache_other_parts(const LibTorch& torch);

}  // namespace opscope::hooks

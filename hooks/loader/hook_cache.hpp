// Compiles the sources in hooks/torch/ for the job's LibTorch, and caches the libraries on disk. Each source is a
// *part*, and becomes one library, whose name has a hash of the source and of LibTorch's build id. Any number of
// threads and processes may call these at once.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

#include "hooks/loader/libtorch.hpp"

namespace opscope::hooks {

// Returns a part's name for messages, such as "operator hook" or "shapes hook".
std::string title_of_part(std::string_view part);

// Returns the path of the part's library for this LibTorch. Builds the library first if it is missing or `rebuild` is
// set.
std::filesystem::path cached_hook(const LibTorch& torch, std::string_view part, bool rebuild);

// Returns the compiler's log if the part's library is missing because it did not compile.
std::optional<std::filesystem::path> log_of_failed_build(const LibTorch& torch, std::string_view part);

// Calls cached_hook() for every part except the operator hook.
std::vector<std::filesystem::path> cache_other_parts(const LibTorch& torch);

}  // namespace opscope::hooks

// What becomes of the files that earlier runs left at and beside an exact output path. The evidence of a crash is kept,
// and nothing piles up. Any number of threads and processes may call these.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "base/file.hpp"

namespace opscope::plugin {

// The key of the metadata by which run.PID.opscope says that it belongs with run.opscope. The value is that name.
inline constexpr const char* kBesideKey = "beside";

// Puts the suffix before the extension.
std::filesystem::path with_suffix(const std::filesystem::path& path, const std::string& suffix);

// For run.opscope, run.LABEL-N.opscope, with a number above all that are there.
std::string next_labelled_path(const std::string& path, std::string_view label);
// Removes all but the latest `count` of those.
void keep_latest(const std::string& path, std::string_view label, size_t count);

// Whether the recording's job died, as opposed to ending on request. Also true of one that is being written.
bool holds_a_crash(const File& file, const std::string& path);

using Belongs = std::function<bool(const File&, const std::filesystem::path&)>;

// The caller of these holds the lock of the recording at `path`. They take the finished recordings beside it for parts
// of the same job, apart from those that belong to the present one.
bool has_crash_beside(const std::filesystem::path& path, const Belongs& is_of_this_job);
void keep_as_crashed(const File& file, const std::filesystem::path& path, const Belongs& is_of_this_job);
void keep_as_earlier(const File& file, const std::filesystem::path& path, const Belongs& is_of_this_job);
void remove_beside(const std::filesystem::path& path, const Belongs& is_of_this_job);

}  // namespace opscope::plugin

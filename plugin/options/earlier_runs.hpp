// Keeps, renames or removes the files that earlier runs left at and beside an exact output path (a path without
// placeholders). Recordings of crashes are kept, but only a few, so that files do not pile up. Any number of threads
// and processes may call these functions.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "base/file.hpp"

namespace opscope::plugin {

// The metadata key that links run.PID.opscope to run.opscope. Its value is the file name "run.opscope".
inline constexpr const char* kBesideKey = "beside";

// Puts the suffix before the extension.
std::filesystem::path with_suffix(const std::filesystem::path& path, const std::string& suffix);

// Given run.opscope, returns run.LABEL-N.opscope, where N is higher than in any existing file with this label.
std::string next_labelled_path(const std::string& path, std::string_view label);
// Removes the files with this label, except for the `count` highest numbers.
void keep_latest(const std::string& path, std::string_view label, size_t count);

// Whether the recording's job crashed, and did not end on request. Also true while the recording is being written.
bool holds_a_crash(const File& file, const std::string& path);

using Belongs = std::function<bool(const File&, const std::filesystem::path&)>;

// These four functions treat the recording at `path` and the finished run.PID.opscope files beside it as one earlier
// job. They skip the files for which `is_of_this_job` is true. The caller holds the lock of the recording at `path`.
bool has_crash_beside(const std::filesystem::path& path, const Belongs& is_of_this_job);
void keep_as_crashed(const File& file, const std::filesystem::path& path, const Belongs& is_of_this_job);
void keep_as_earlier(const File& file, const std::filesystem::path& path, const Belongs& is_of_this_job);
void remove_beside(const std::filesystem::path& path, const Belongs& is_of_this_job);

}  // namespace opscope::plugin

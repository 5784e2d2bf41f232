// Archives, and compressions other than gzip and zstd. opscope reads neither, but says how to unpack them, and tells
// those that hold traces from checkpoints and data sets. Any thread may call these.
#pragma once

#include <optional>
#include <string>

#include "importers/files/input.hpp"

namespace opscope::importers {

struct Packaging {
  bool is_archive;
  std::string what_to_do;  // As in "is a zip archive; unpack it with `unzip`, and name what it held".
};

bool is_named_as_archive(std::string_view path);

// It only looks ahead. Nothing if the file is not packaged in a way that opscope knows.
std::optional<Packaging> packaging_of(Input& input);

// For an archive in a folder: whether it may hold a trace that has not been unpacked beside it.
bool may_hold_other_traces(Input& archive);

}  // namespace opscope::importers

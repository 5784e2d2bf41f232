// Recognises archives, and compression formats other than gzip and zstd. opscope cannot read these files, but it says
// how to unpack them. It also tells an archive that may hold traces from a checkpoint or a data set.
#pragma once

#include <optional>
#include <string>

#include "importers/files/input.hpp"

namespace opscope::importers {

struct Packaging {
  bool is_archive;
  std::string what_to_do;  // The error message after the path: "is a zip archive; unpack it with `unzip`, ...".
};

bool is_named_as_archive(std::string_view path);

// Returns nullopt unless the file is in one of these formats. It consumes no input.
std::optional<Packaging> packaging_of(Input& input);

// Whether an archive that was found in a folder may hold a trace that has not been unpacked beside it.
bool may_hold_other_traces(Input& archive);

}  // namespace opscope::importers

// A gzip- or zstd-compressed recording as a source. A recording is not read in order, so each reading decompresses it
// into a temporary file that has no name. Between readings it holds no descriptor and no disk space.
#pragma once

#include "trace/model/source.hpp"

namespace opscope::importers {

std::unique_ptr<trace::Source> open_compressed_recording(const std::string& path);

}  // namespace opscope::importers

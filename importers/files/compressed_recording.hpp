// Opens a gzip- or zstd-compressed recording as a source. The reader needs random access, so each read first
// decompresses the file into an unnamed temporary file. Between reads, the source holds no descriptor or disk space.
#pragma once

#include "trace/model/source.hpp"

namespace opscope::importers {

std::unique_ptr<trace::Source> open_compressed_recording(const std::string& path);

}  // namespace opscope::importers

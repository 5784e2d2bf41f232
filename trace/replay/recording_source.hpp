// The Source for opscope's own recordings.
#pragma once

#include <memory>
#include <string>

#include "base/file.hpp"
#include "trace/model/source.hpp"

namespace opscope::trace {

// For a recording that is being written, `skip_to` is its size at an earlier moment: what it held then is left out.
std::unique_ptr<Source> open_recording(const std::string& path, uint64_t skip_to = 0);

// The decompressed copy of a compressed recording.
struct RecordingCopy {
  File file;
  uint64_t compressed_bytes = 0;
  std::string damage;  // What was wrong with the compressed data, if anything.
};

// `make_copy` is called to open the recording, and again for each read.
std::unique_ptr<Source> open_copy_of_recording(const std::string& path, std::function<RecordingCopy()> make_copy);

extern const Opener kRecordingOpener;

}  // namespace opscope::trace

// Recognises a recording or a live file by the magic number at its start.
#pragma once

#include "base/file.hpp"
#include "recording/format/layout.hpp"

namespace opscope::trace {

inline bool starts_as_recording(std::string_view bytes) {
  return bytes.starts_with(bytes_of(recording::kFileMagic)) || bytes.starts_with(bytes_of(recording::kLiveMagic));
}

inline bool starts_as_recording(const File& file) {
  recording::Magic magic{};
  return file.read_at(0, &magic, sizeof magic) && starts_as_recording(bytes_of(magic));
}

}  // namespace opscope::trace

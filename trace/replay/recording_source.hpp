// An opscope recording as a stream of spans. Use it from one thread.
#pragma once

#include <memory>
#include <string>

#include "base/file.hpp"
#include "trace/model/source.hpp"

namespace opscope::trace {

// With `skip_to`, the size that a recording being written had at some moment, it leaves out what was stored by then.
std::unique_ptr<Source> open_recording(const std::string& path, uint64_t skip_to = 0);

// What a compressed recording holds.
struct RecordingCopy {
  File file;
  uint64_t compressed_bytes = 0;
  std::string damage;  // What was wrong with the compressed data, if anything.
};

// `make_copy` is called at the opening, and again for each reading.
std::unique_ptr<Source> open_copy_of_recording(const std::string& path, std::function<RecordingCopy()> make_copy);

extern const Opener kRecordingOpener;

}  // namespace opscope::trace

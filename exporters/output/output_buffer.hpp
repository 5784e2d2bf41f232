// Buffers small pieces of output, and passes them to an OutputFile in large writes.
#pragma once

#include <cstring>
#include <string>
#include <string_view>
#include <utility>

#include "exporters/output/output_file.hpp"

namespace opscope::exporters {

class OutputBuffer {
 public:
  explicit OutputBuffer(OutputFile& out) : out_(out) {}
  OutputBuffer(const OutputBuffer&) = delete;
  OutputBuffer& operator=(const OutputBuffer&) = delete;

  void put(std::string_view text) {
    char* const start = room_for(text.size());
    filled_to(start + text.size());
    std::memcpy(start, text.data(), text.size());
  }

  // Returns a place to write up to `size` bytes. Afterwards, call filled_to() with the end of what was written.
  char* room_for(size_t size) {
    if (size > static_cast<size_t>(end_ - next_)) make_room(size);
    return next_;
  }
  void filled_to(char* end) { next_ = end; }

  void flush() { out_.write({bytes_.data(), std::exchange(next_, bytes_.data())}); }

 private:
  static constexpr size_t kSize = 256 << 10;

  [[gnu::cold, gnu::noinline]] void make_room(size_t size) {
    flush();
    if (size > bytes_.size()) bytes_.resize(size);
    next_ = bytes_.data();
    end_ = next_ + bytes_.size();
  }

  OutputFile& out_;
  std::string bytes_ = std::string(kSize, '\0');
  char* next_ = bytes_.data();
  char* end_ = next_ + kSize;
};

}  // namespace opscope::exporters

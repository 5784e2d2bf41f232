// Buffers small pieces of output, and passes them to an OutputFile in large writes. Those run on a second thread while
// the next pieces are buffered, because the kernel, or gzip, takes about as long as the formatting.
#pragma once

#include <algorithm>
#include <cstring>
#include <future>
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

  // Returns when the file has everything.
  void flush() {
    if (writing_.valid()) writing_.get();
    out_.write({bytes_.data(), std::exchange(next_, bytes_.data())});
  }

 private:
  static constexpr size_t kSize = 1 << 20;

  [[gnu::cold, gnu::noinline]] void make_room(size_t size) {
    if (writing_.valid()) writing_.get();
    const std::string_view full{bytes_.data(), next_};
    bytes_.swap(handed_over_);
    writing_ = std::async([this, full] { out_.write(full); });
    bytes_.resize(std::max({size, bytes_.size(), kSize}));
    next_ = bytes_.data();
    end_ = next_ + bytes_.size();
  }

  OutputFile& out_;
  std::string bytes_ = std::string(kSize, '\0');
  char* next_ = bytes_.data();
  char* end_ = next_ + kSize;
  std::string handed_over_;
  std::future<void> writing_;  // Last, because its destructor waits for the write.
};

}  // namespace opscope::exporters

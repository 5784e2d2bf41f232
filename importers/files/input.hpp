// A sliding window on the bytes of a file, with gzip or zstd undone, a byte-order mark removed and UTF-16 turned into
// UTF-8. Use it from one thread.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/file.hpp"
#include "trace/model/events.hpp"

namespace opscope::importers {

class Input {
 public:
  // The window is followed by this many zero bytes, so that a scanner need not test for its end.
  static constexpr size_t kPaddingBytes = 32;

  explicit Input(const std::string& path, trace::Progress progress = {});
  ~Input();

  const std::string& path() const { return path_; }
  uint64_t size_bytes() const { return size_bytes_; }
  bool is_compressed() const { return compressed_ != nullptr; }
  // Of the window's start, in decoded bytes.
  uint64_t position() const { return dropped_ + begin_; }
  std::string_view window() const { return {buffer_.data() + begin_, end_ - begin_}; }
  void consume(size_t size) { begin_ += size; }

  // Makes the window at least this long, or else returns false with all that is left in it. Earlier views dangle.
  bool require(size_t size) { return end_ - begin_ >= size || refill(size); }
  // Doubles the window for an item that does not fit. Returns false at the end of the file, and throws at the limit.
  bool widen();
  [[noreturn]] void refuse_large_item() const;

  // What was wrong with the compressed data, if that is why the bytes ended.
  const std::string& damage() const { return damage_; }

 private:
  struct Compressed;
  enum class Encoding : uint8_t { kBytes, kUtf16, kSwappedUtf16 };  // Swapped: not in this CPU's byte order.

  bool refill(size_t size);
  size_t read_file(char* bytes, size_t size);
  size_t read_decompressed(char* bytes, size_t size);
  size_t read_utf16(char* bytes, size_t size);
  void take_byte_order_mark();

  std::string path_;
  trace::Progress progress_;
  File file_;
  uint64_t size_bytes_ = 0;
  uint64_t file_offset_ = 0;
  std::unique_ptr<Compressed> compressed_;  // Null for a plain file.
  Encoding encoding_ = Encoding::kBytes;
  std::string undecoded_;  // UTF-16 that has been read and not yet converted.

  std::string buffer_;
  size_t begin_ = 0;
  size_t end_ = 0;
  uint64_t dropped_ = 0;
  bool ended_ = false;
  std::string damage_;
};

}  // namespace opscope::importers

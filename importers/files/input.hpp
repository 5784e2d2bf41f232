// A sliding window on the bytes of a file. It decompresses gzip and zstd, removes a byte-order mark, and converts
// UTF-16 to UTF-8.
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
  // The offset of the window's start, in decoded bytes.
  uint64_t position() const { return dropped_ + begin_; }
  std::string_view window() const { return {buffer_.data() + begin_, end_ - begin_}; }
  void consume(size_t size) { begin_ += size; }

  // Grows the window to at least `size` bytes. If the file ends first, it returns false, and the window holds the rest
  // of the file. Earlier views of the window become invalid.
  bool require(size_t size) { return end_ - begin_ >= size || refill(size); }
  // Doubles the window for an item that does not fit. Returns false at the end of the file. Throws at kMaxItemBytes.
  bool widen();
  [[noreturn]] void refuse_large_item() const;

  // If the input ended because its compressed data is damaged or cut short, this says so. Otherwise it is empty.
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

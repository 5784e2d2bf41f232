// Streaming decompression of gzip and zstd, behind one interface.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace opscope::importers {

class Decompressor {
 public:
  static constexpr size_t kMagicBytes = 4;
  // Returns the decompressor for a file that starts with these bytes, or null if it is neither gzip nor zstd.
  static std::unique_ptr<Decompressor> for_magic(std::string_view start);

  Decompressor() = default;
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;
  virtual ~Decompressor() = default;

  struct Step {
    bool ends_frame = false;  // A gzip member or a zstd frame has ended. Another may follow.
    std::string error{};
  };
  // Decompresses from `in` to `out`, and advances both past the bytes that it used.
  virtual Step step(std::span<char>& in, std::span<char>& out) = 0;
  virtual std::string_view name() const = 0;
};

}  // namespace opscope::importers

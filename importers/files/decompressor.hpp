// Undoes gzip and zstd, a piece at a time. Use each object from one thread.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace opscope::importers {

class Decompressor {
 public:
  static constexpr size_t kMagicBytes = 4;
  // For a file that starts with these bytes. Null if it is neither gzip nor zstd.
  static std::unique_ptr<Decompressor> for_magic(std::string_view start);

  Decompressor() = default;
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;
  virtual ~Decompressor() = default;

  struct Step {
    bool ends_frame = false;  // A gzip member or a zstd frame is whole, and another may follow.
    std::string error{};
  };
  // Removes from the front of each what it has read and what it has filled.
  virtual Step step(std::span<char>& in, std::span<char>& out) = 0;
  virtual std::string_view name() const = 0;
};

}  // namespace opscope::importers

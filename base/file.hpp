// An owned file descriptor, whose reads and writes continue until every byte is transferred.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace opscope {

class File {
 public:
  File() = default;
  // Opens with O_CLOEXEC. On failure the File converts to false, and errno says why.
  File(const std::string& path, int flags, unsigned mode = 0666);
  static File duplicate(int descriptor);
  // Takes ownership of a descriptor, such as one that socket() returned.
  static File adopt(int descriptor);
  File(File&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, -1)), identity_(std::move(other.identity_)) {}
  File& operator=(File&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    std::swap(identity_, other.identity_);
    return *this;
  }
  ~File() { close(); }

  explicit operator bool() const { return descriptor_ >= 0; }
  int descriptor() const { return descriptor_; }
  // Whether the descriptor still refers to the file that we opened. A job may close descriptors that it did not open,
  // as a daemon does, and the next file that it opens then reuses our number. write_at(), truncate() and close() check
  // this themselves.
  bool is_still_ours() const;
  uint64_t size() const;
  bool is_regular() const;
  bool is_deleted() const;
  // Whether `path` currently refers to this file.
  bool is_at(const std::string& path) const;

  // These return false and set errno unless every byte was transferred. Reading past the end gives ENODATA.
  bool read_at(uint64_t offset, void* bytes, size_t size) const;
  bool write_at(uint64_t offset, std::string_view bytes) const;
  bool write(std::string_view bytes) const;
  bool truncate(uint64_t size) const;
  bool close();

 private:
  int descriptor_ = -1;
  std::pair<uint64_t, uint64_t> identity_{};  // Device and inode.
};

// Whether RLIMIT_FSIZE lets a file grow to this size. A write beyond that limit raises SIGXFSZ, which kills the job.
bool may_grow_to(uint64_t size);

// Returns the contents of a small file, or "" if it cannot be read.
std::string read_small_file(const std::string& path);

template <typename T>
std::string_view bytes_of(const T& value) {
  static_assert(std::has_unique_object_representations_v<T>, "padding would put stray memory in the file");
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace opscope

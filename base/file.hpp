// An owned file descriptor, with reads and writes that finish what they start. Use it from one thread at a time.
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
  // Opens with O_CLOEXEC. On failure the file is false and errno says why.
  File(const std::string& path, int flags, unsigned mode = 0666);
  static File duplicate(int descriptor);
  // Takes over what a call such as socket() returned.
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
  // A job may close descriptors that it did not open, as a daemon does, and its next file then gets our number. This
  // tells whether that has not happened. write_at(), truncate() and close() check it themselves.
  bool is_still_ours() const;
  uint64_t size() const;
  bool is_regular() const;
  bool is_deleted() const;
  // Whether `path` names this very file now.
  bool is_at(const std::string& path) const;

  // These return false, with errno set, unless every byte was moved. Reading past the end gives ENODATA.
  bool read_at(uint64_t offset, void* bytes, size_t size) const;
  bool write_at(uint64_t offset, std::string_view bytes) const;
  bool write(std::string_view bytes) const;
  bool truncate(uint64_t size) const;
  bool close();

 private:
  int descriptor_ = -1;
  std::pair<uint64_t, uint64_t> identity_{};  // Device and inode.
};

// Whether the process's limits let a file grow to this size. A write beyond them raises a signal that ends the job.
bool may_grow_to(uint64_t size);

// The contents of a small file, or nothing if it cannot be read.
std::string read_small_file(const std::string& path);

template <typename T>
std::string_view bytes_of(const T& value) {
  static_assert(std::has_unique_object_representations_v<T>, "padding would put stray memory in the file");
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace opscope

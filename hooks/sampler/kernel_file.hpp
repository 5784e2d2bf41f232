// Reads the small files in which the kernel describes threads, memory and control groups.
//
// Opening such a file costs several times more than reading it, but descriptors that stayed open would belong to the
// job too: they would count against its limit, and it could close or replace them. So the sampler's thread gets a
// descriptor table of its own. If the kernel refuses that (before Linux 5.9), each read opens and closes the file.
//
// The system calls are made directly, because a sanitizer's wrappers assume one table for the whole process.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace opscope::hooks::sampler {

// Gives the calling thread a descriptor table that holds only `kept`. The thread can then no longer print.
void use_own_descriptors(int kept) noexcept;

// Must be destroyed on the thread that reads it.
class KernelFile {
 public:
  explicit KernelFile(std::string path) : path_(std::move(path)) {}
  KernelFile(const KernelFile&) = delete;
  KernelFile& operator=(const KernelFile&) = delete;
  ~KernelFile() { close(); }

  // Returns the start of the file, or "" if it cannot be read. The text is followed by a zero byte, and is valid until
  // this thread reads another file.
  std::string_view read() noexcept;
  // For a folder: the entries whose names are numbers, and the count of its subfolders.
  std::vector<uint32_t> list_numbers();
  uint64_t count_folders() noexcept;

  void close() noexcept;

 private:
  bool open() noexcept;
  void release() noexcept;

  std::string path_;
  long descriptor_ = -1;
};

// Returns the first numbers in a result of KernelFile::read(), skipping any word before them. Missing ones are 0.
std::array<uint64_t, 8> numbers_in(std::string_view text) noexcept;
// Returns the first number after `key` in such a text, or 0.
uint64_t number_after(std::string_view text, std::string_view key) noexcept;

}  // namespace opscope::hooks::sampler

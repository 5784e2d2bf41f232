// Copies of this process's own memory, which other threads may change or unmap at any moment. The kernel does the
// copying (process_vm_readv), so a stale address gives an error and never a crash.
//
// A system call costs more than copying a few kilobytes. So memory is copied in blocks, and the blocks that a reader
// needed last time are copied again in one call, which also brings them close together in time.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "hooks/python/frames.hpp"

namespace opscope::hooks::sampler {

// Returns false, with errno set, unless every byte was copied. `tid` is any living thread of this process.
bool copy_own_memory(uint32_t tid, uintptr_t address, void* to, size_t size) noexcept;

class MemorySnapshot final : public python::CheckedMemory {
 public:
  MemorySnapshot();

  // Forgets everything, and copies these blocks. They must be sorted. Other blocks are copied when they are first read.
  void take(std::span<const uintptr_t> blocks);
  // Replaces `blocks` with the list to pass to the next take().
  void list_blocks(std::vector<uintptr_t>& blocks) const;

  // Reads an aligned value. If it cannot be read, returns 0 and sets failed() until the next take().
  template <typename T>
  T read(uintptr_t address) {
    T value{};
    if (const char* bytes = address % sizeof(T) == 0 ? find(address) : fail()) std::memcpy(&value, bytes, sizeof(T));
    return value;
  }
  bool failed() const { return failed_; }

  void copy(uintptr_t address, void* to, size_t size) override;

 private:
  static constexpr size_t kBlockSize = 1024;

  struct Block {
    uintptr_t address;
    bool was_read;
  };

  const char* find(uintptr_t address) {
    return address - last_address_ < last_size_ ? last_bytes_ + (address - last_address_) : find_block(address);
  }
  const char* find_block(uintptr_t address);
  const char* fail() { return failed_ = true, nullptr; }

  const uint32_t tid_;
  std::vector<Block> blocks_;
  std::vector<char> bytes_;
  uintptr_t last_address_ = 0;
  size_t last_size_ = 0;
  const char* last_bytes_ = nullptr;
  bool failed_ = false;
};

}  // namespace opscope::hooks::sampler

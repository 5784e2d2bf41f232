#include "hooks/sampler/memory_snapshot.hpp"

#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/failure.hpp"
#include "recording/write/thread_names.hpp"

namespace opscope::hooks::sampler {
namespace {

constexpr size_t kMaxBlocks = 1024;
constexpr size_t kMaxRanges = 256;

// Returns how many bytes were copied before the first address that could not be read.
size_t copy_ranges(uint32_t tid, std::span<const iovec> ranges, iovec to) {
  const long size = syscall(SYS_process_vm_readv, long{tid}, &to, 1L, ranges.data(), ranges.size(), 0L);
  return static_cast<size_t>(std::max(size, 0L));
}

}  // namespace

bool copy_own_memory(uint32_t tid, uintptr_t address, void* to, size_t size) noexcept {
  const iovec range{python::object_at(address), size};
  return copy_ranges(tid, {&range, 1}, {to, size}) == size;
}

MemorySnapshot::MemorySnapshot() : tid_(recording::current_tid()) {}

void MemorySnapshot::take(std::span<const uintptr_t> blocks) {
  blocks_.clear();
  last_size_ = 0;
  failed_ = false;
  std::array<iovec, kMaxRanges> ranges;
  size_t count = 0;
  for (const uintptr_t block : blocks) {
    if (count == 0 || blocks_.back().address + kBlockSize != block) {
      if (count == ranges.size()) break;
      ranges[count++] = {python::object_at(block), 0};
    }
    ranges[count - 1].iov_len += kBlockSize;
    blocks_.push_back({block, false});
  }
  if (count == 0) return;
  const size_t size = blocks_.size() * kBlockSize;
  if (bytes_.size() < size) bytes_.resize(size);
  blocks_.resize(copy_ranges(tid_, {ranges.data(), count}, {bytes_.data(), size}) / kBlockSize);
}

// A few blocks that were not read are kept, because a stack that has just shrunk is likely to grow again.
void MemorySnapshot::list_blocks(std::vector<uintptr_t>& blocks) const {
  constexpr ptrdiff_t kMaxUnread = 6;
  const bool keeps_all = std::ranges::count(blocks_, false, &Block::was_read) <= kMaxUnread;
  blocks.clear();
  for (const Block& block : blocks_) {
    if (block.was_read || keeps_all) blocks.push_back(block.address);
  }
  std::ranges::sort(blocks);
}

const char* MemorySnapshot::find_block(uintptr_t address) {
  const uintptr_t start = address / kBlockSize * kBlockSize;
  const auto index = static_cast<size_t>(std::ranges::find(blocks_, start, &Block::address) - blocks_.begin());
  if (index == blocks_.size()) {
    if (failed_ || index == kMaxBlocks) return fail();
    last_size_ = 0;
    bytes_.resize(std::max(bytes_.size(), (index + 1) * kBlockSize));
    if (!copy_own_memory(tid_, start, &bytes_[index * kBlockSize], kBlockSize)) return fail();
    blocks_.push_back({start, true});
  }
  blocks_[index].was_read = true;
  last_address_ = start;
  last_size_ = kBlockSize;
  last_bytes_ = &bytes_[index * kBlockSize];
  return last_bytes_ + (address - start);
}

void MemorySnapshot::copy(uintptr_t address, void* to, size_t size) {
  if (size == 0) return;
  const char* bytes = size <= kBlockSize - address % kBlockSize ? find(address) : nullptr;
  if (bytes != nullptr) return void(std::memcpy(to, bytes, size));
  if (!copy_own_memory(tid_, address, to, size)) throw Failure("the memory is gone");
}

}  // namespace opscope::hooks::sampler

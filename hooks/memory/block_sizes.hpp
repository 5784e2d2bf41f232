// A map from the address of each live block of memory to its size, and the sum of those sizes.
//
// It is a flat hash table with linear probing, because it is updated at every allocation, and a table of nodes would
// double the number of allocations. A counting filter beside it lets may_hold() run without a lock.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <new>
#include <utility>
#include <vector>

#include "base/word_cache.hpp"

namespace opscope::hooks {

class BlockSizes {
 public:
  int64_t total_bytes() const { return total_bytes_; }

  // Returns true for a block whose add() happened before this call, and false for most other addresses. Any thread may
  // call it at any time.
  bool may_hold(uintptr_t address) const noexcept {
    return tallies_[tally_of(address)].load(std::memory_order_relaxed) != 0;
  }

  // Adds a block, replacing any block at the same address, which must not be 0. Returns false if there is no memory to
  // grow the table.
  bool add(uintptr_t address, int64_t bytes) noexcept {
    if (2 * count_ >= blocks_.size() && !grow()) return false;
    Block& block = blocks_[place_of(address)];
    if (block.address == 0) count(address, 1);
    total_bytes_ += bytes - block.bytes;
    block = {address, bytes};
    return true;
  }

  // Removes a block and returns its size, or 0 if the address is unknown.
  int64_t remove(uintptr_t address) noexcept {
    if (count_ == 0) return 0;
    size_t hole = place_of(address);
    if (blocks_[hole].address == 0) return 0;
    const int64_t bytes = blocks_[hole].bytes;
    // Move back the blocks that probed past the hole, so that no later search stops before it reaches them.
    for (size_t at = wrap(hole + 1); blocks_[at].address != 0; at = wrap(at + 1)) {
      if (wrap(at - home_of(blocks_[at].address)) >= wrap(at - hole)) blocks_[std::exchange(hole, at)] = blocks_[at];
    }
    blocks_[hole] = {};
    count(address, -1);
    total_bytes_ -= bytes;
    return bytes;
  }

  void clear() noexcept {
    blocks_ = std::vector<Block>();
    count_ = 0;
    total_bytes_ = 0;
    for (auto& tally : tallies_) tally.store(0, std::memory_order_relaxed);
  }

 private:
  static constexpr int kTallyBits = 14;

  struct Block {
    uintptr_t address = 0;
    int64_t bytes = 0;
  };

  size_t wrap(size_t place) const { return place & (blocks_.size() - 1); }
  size_t home_of(uintptr_t address) const { return wrap((address * kGoldenRatio) >> 32); }

  static size_t tally_of(uintptr_t address) { return (address * kGoldenRatio) >> (64 - kTallyBits); }

  // A tally that reaches its maximum is no longer exact, so it stays at the maximum.
  void count(uintptr_t address, int change) noexcept {
    count_ += static_cast<size_t>(change);
    auto& tally = tallies_[tally_of(address)];
    const uint8_t blocks = tally.load(std::memory_order_relaxed);
    if (blocks != UINT8_MAX) tally.store(static_cast<uint8_t>(blocks + change), std::memory_order_relaxed);
  }

  size_t place_of(uintptr_t address) const {
    size_t at = home_of(address);
    while (blocks_[at].address != 0 && blocks_[at].address != address) at = wrap(at + 1);
    return at;
  }

  [[gnu::noinline]] bool grow() noexcept try {
    const std::vector<Block> old =
        std::exchange(blocks_, std::vector<Block>(blocks_.empty() ? 1024 : 2 * blocks_.size()));
    for (const Block& block : old) {
      if (block.address != 0) blocks_[place_of(block.address)] = block;
    }
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }

  std::vector<Block> blocks_;
  size_t count_ = 0;
  int64_t total_bytes_ = 0;
  // How many blocks have each short hash. Relaxed order is enough: the synchronisation that passes a block to another
  // thread also orders these.
  std::array<std::atomic<uint8_t>, size_t{1} << kTallyBits> tallies_{};
};

}  // namespace opscope::hooks

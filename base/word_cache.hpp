// A fixed-size, two-way set-associative cache from 64-bit keys to 64-bit values. Any thread may use it, without a lock.
// Give it static storage, so that only the pages in use take memory.
//
// A slot stores the value and a *seal*: the key XORed with a hash of the value. If a reader sees the value of one store
// and the seal of another, the two do not match the key, and the lookup is a miss.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

namespace opscope {

inline constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

constexpr uint64_t mix_word(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * kGoldenRatio;
  return hash ^ (hash >> 32);
}

// `place` picks a pair of slots, and must be the same for the same key. No key may be 0.
template <size_t kPairs>
class WordCache {
 public:
  std::optional<uint64_t> find(uint64_t place, uint64_t key) const noexcept {
    for (const Slot& slot : pairs_[place % kPairs]) {
      const uint64_t value = slot.value.load(std::memory_order_acquire);
      if (slot.seal.load(std::memory_order_relaxed) == seal_of(key, value)) return value;
    }
    return std::nullopt;
  }

  // Returns the two keys stored at `place`. A key that another thread is replacing may read as any number.
  std::array<uint64_t, 2> keys_at(uint64_t place) const noexcept {
    const auto key_in = [](const Slot& slot) {
      return seal_of(slot.seal.load(std::memory_order_relaxed), slot.value.load(std::memory_order_relaxed));
    };
    return {key_in(pairs_[place % kPairs][0]), key_in(pairs_[place % kPairs][1])};
  }

  void put(uint64_t place, uint64_t key, uint64_t value) noexcept {
    auto& [newer, older] = pairs_[place % kPairs];
    older.store(newer.seal.load(std::memory_order_relaxed), newer.value.load(std::memory_order_acquire));
    newer.store(seal_of(key, value), value);
  }

 private:
  // The release store of the value publishes whatever the value refers to. The seal can be relaxed, because a seal and
  // a value from different stores only cause a miss.
  struct Slot {
    std::atomic<uint64_t> seal{0};
    std::atomic<uint64_t> value{0};

    void store(uint64_t new_seal, uint64_t new_value) noexcept {
      seal.store(new_seal, std::memory_order_relaxed);
      value.store(new_value, std::memory_order_release);
    }
  };

  static uint64_t seal_of(uint64_t key, uint64_t value) { return key ^ mix_word(0, value); }

  alignas(64) std::array<std::array<Slot, 2>, kPairs> pairs_{};
};

}  // namespace opscope

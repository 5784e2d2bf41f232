// A map of fixed size from words to words, which forgets its older entries. Any thread may use it, without a lock.
// Give it static storage, so that only the pages in use take memory.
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

  // The keys that `place` holds now. One that is being replaced reads as any number.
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
  // The value's release store publishes what it refers to. Words of two different stores do not match, and so are a
  // miss, which is why the seal needs no order.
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

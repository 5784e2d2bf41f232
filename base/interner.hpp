// Gives each distinct string an id, counting from 0, and stores one copy of it plus about 24 bytes. The index is a hash
// table with linear probing.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "base/flat_array.hpp"
#include "base/short_text.hpp"

namespace opscope {

class Interner {
 public:
  // Returns the string's id. Equal strings with different tags get different ids. A new string's id is the old size().
  uint32_t intern(std::string_view text, uint32_t tag = 0) {
    if (2 * entries_.size() >= slots_.size()) grow();
    uint32_t& slot = slot_for(text, tag);
    if (slot == 0) {
      entries_.push_back({bytes_.size(), static_cast<uint32_t>(text.size()), tag});
      bytes_.append(text);
      slot = size();
    }
    return slot - 1;
  }

  std::optional<uint32_t> find(std::string_view text, uint32_t tag = 0) {
    const uint32_t slot = slots_.empty() ? 0 : slot_for(text, tag);
    return slot != 0 ? std::optional(slot - 1) : std::nullopt;
  }

  // The view is valid until the next call of intern().
  std::string_view operator[](uint32_t id) const { return {bytes_.begin() + entries_[id].offset, entries_[id].size}; }
  uint32_t size() const { return static_cast<uint32_t>(entries_.size()); }
  size_t size_bytes() const { return bytes_.size() + entries_.size_bytes() + slots_.size() * sizeof(uint32_t); }

 private:
  static constexpr uint64_t kTagSpread = 0x9e3779b97f4a7c15;  // Keeps consecutive tags out of neighbouring slots.

  struct Entry {
    size_t offset;
    uint32_t size;
    uint32_t tag;
  };

  uint32_t& slot_for(std::string_view text, uint32_t tag) {
    for (uint64_t at = std::hash<std::string_view>{}(text) ^ tag * kTagSpread;; ++at) {
      uint32_t& slot = slots_[at & (slots_.size() - 1)];
      if (slot == 0 || (entries_[slot - 1].tag == tag && same_text((*this)[slot - 1], text))) return slot;
    }
  }

  void grow() {
    slots_.assign(std::max<size_t>(256, 2 * slots_.size()), 0);
    for (uint32_t id = 0; id < size(); ++id) slot_for((*this)[id], entries_[id].tag) = id + 1;
  }

  FlatArray<char> bytes_;
  FlatArray<Entry> entries_;
  std::vector<uint32_t> slots_;  // Each holds an id plus one, or 0 if the slot is empty.
};

}  // namespace opscope

// A lock-free hash table from the address of an operator's schema to the id of its name, so that the hot path never
// hashes a string. Any thread may call these.
#pragma once

#include <array>
#include <atomic>
#include <span>

#include "recording/format/layout.hpp"

namespace opscope::hooks::operator_names {

struct Slot {
  // Its release store publishes `begin`, and the name's copy in the live file.
  std::atomic<const void*> address;
  std::atomic<recording::Head> begin;  // The head of the operator's begin record, which holds the name's id.
};

// Most of a look-up's time is spent on finding the memory page (a TLB miss). So the first few hundred operators, which
// are all that most jobs use, go into a table of two pages. An operator goes into the large table only if it finds no
// slot in the small one.
inline constexpr int kSmallBits = 9;
inline constexpr int kLargeBits = 13;
inline constexpr size_t kMaxProbes = 8;
using ProbeRange = std::span<Slot, kMaxProbes>;

template <int kBits>
inline constinit std::array<Slot, (1 << kBits) + kMaxProbes> table{};

// Returns the slots of one table that may hold this address.
template <int kBits>
ProbeRange probe_range_for(const void* address) noexcept {
  const uint32_t hash = static_cast<uint32_t>(reinterpret_cast<uintptr_t>(address)) * 0x9e3779b1;
  return ProbeRange(&table<kBits>[hash >> (32 - kBits)], kMaxProbes);
}

// Returns null if the address is unknown. `address` must not be null.
inline const Slot* find(const void* address) noexcept {
  const Slot* slot = probe_range_for<kSmallBits>(address).data();
  const void* held = slot->address.load(std::memory_order_acquire);
  for (size_t probes = 1; held != address; ++probes) [[unlikely]] {
      if (held == nullptr || probes == 2 * kMaxProbes) return nullptr;
      slot = probes == kMaxProbes ? probe_range_for<kLargeBits>(address).data() : slot + 1;
      held = slot->address.load(std::memory_order_acquire);
    }
  return slot;
}

inline recording::Head begin_of(const Slot& slot) noexcept { return slot.begin.load(std::memory_order_relaxed); }
inline recording::NameId name_in(const Slot& slot) noexcept { return recording::argument_of(begin_of(slot)); }

// Interns an operator's name, and returns the head of its begin record. Returns 0 if there is no room.
recording::Head begin_for(const char* name) noexcept;
// Adds an operator. Returns false if there is no room.
bool learn(const void* address, const char* name) noexcept;
void forget(const void* address) noexcept;

}  // namespace opscope::hooks::operator_names

// The names of dispatched operators, by an address that lasts as long as the operator. Any thread may call these.
#pragma once

#include <array>
#include <atomic>
#include <span>

#include "recording/format/layout.hpp"

namespace opscope::hooks::operator_names {

struct Slot {
  // Its release store publishes `begin`, and the name's copy in the live file.
  std::atomic<const void*> address;
  std::atomic<recording::Head> begin;  // With its name.
};

// Most of a lookup's time goes into finding the page. So the first few hundred operators, which are all that most jobs
// use, get a table of two pages, and only those that find no place there go into the large one.
inline constexpr int kSmallBits = 9;
inline constexpr int kLargeBits = 13;
inline constexpr size_t kMaxProbes = 8;
using Run = std::span<Slot, kMaxProbes>;

template <int kBits>
inline constinit std::array<Slot, (1 << kBits) + kMaxProbes> table{};

// The slots that may hold this address.
template <int kBits>
Run run_for(const void* address) noexcept {
  const uint32_t hash = static_cast<uint32_t>(reinterpret_cast<uintptr_t>(address)) * 0x9e3779b1;
  return Run(&table<kBits>[hash >> (32 - kBits)], kMaxProbes);
}

// Null if the address is unknown. It must not be null itself.
inline const Slot* find(const void* address) noexcept {
  const Slot* slot = run_for<kSmallBits>(address).data();
  const void* held = slot->address.load(std::memory_order_acquire);
  for (size_t probes = 1; held != address; ++probes) [[unlikely]] {
      if (held == nullptr || probes == 2 * kMaxProbes) return nullptr;
      slot = probes == kMaxProbes ? run_for<kLargeBits>(address).data() : slot + 1;
      held = slot->address.load(std::memory_order_acquire);
    }
  return slot;
}

inline recording::Head begin_of(const Slot& slot) noexcept { return slot.begin.load(std::memory_order_relaxed); }
inline recording::NameId name_in(const Slot& slot) noexcept { return recording::argument_of(begin_of(slot)); }

// False if there is no room.
bool learn(const void* address, const char* name) noexcept;
void forget(const void* address) noexcept;

}  // namespace opscope::hooks::operator_names

#include "hooks/operators/operator_names.hpp"

#include <bit>

#include "base/text.hpp"
#include "hooks/limit_hits.hpp"
#include "recording/write/name_table.hpp"

namespace opscope::hooks::operator_names {
namespace {

// A tombstone: a slot that holds this variable's address can be reused, and a search continues past it.
constexpr char kTombstone = 0;

// The value that a slot holds while it is being filled for `address`. It is not a valid address in this process.
const void* being_filled(const void* address) { return std::bit_cast<const void*>(~std::bit_cast<uintptr_t>(address)); }

std::array<ProbeRange, 2> probe_ranges_for(const void* address) {
  return {probe_range_for<kSmallBits>(address), probe_range_for<kLargeBits>(address)};
}

// Threads that add the same address at once share one slot. They all store the same values, so none has to wait.
bool claim(Slot& slot, const void* address) {
  const void* held = slot.address.load(std::memory_order_relaxed);
  if ((held == nullptr || held == &kTombstone) &&
      slot.address.compare_exchange_strong(held, being_filled(address), std::memory_order_relaxed)) {
    return true;
  }
  return held == being_filled(address) || held == address;
}

}  // namespace

recording::Head begin_for(const char* name) noexcept {
  const auto* interned =
      recording::NameTable::instance().intern(recording::Category::kOperator, clip_text(name, recording::kMaxNameSize));
  if (interned == nullptr) return 0;
  if (interned->text != name) count_hit(Limit::kLongText);
  return recording::make_head(recording::RecordKind::kBegin, interned->id);
}

bool learn(const void* address, const char* name) noexcept {
  if (find(address) != nullptr) return true;
  const recording::Head begin = begin_for(name);
  if (begin == 0) return false;
  for (const ProbeRange range : probe_ranges_for(address)) {
    for (Slot& slot : range) {
      if (!claim(slot, address)) continue;
      slot.begin.store(begin, std::memory_order_relaxed);
      slot.address.store(address, std::memory_order_release);
      return true;
    }
  }
  return false;
}

// Checks every slot, because an address can have two: an earlier slot may have become free while several threads were
// adding the address.
void forget(const void* address) noexcept {
  for (const ProbeRange range : probe_ranges_for(address)) {
    for (Slot& slot : range) {
      if (slot.address.load(std::memory_order_relaxed) == address)
        slot.address.store(&kTombstone, std::memory_order_relaxed);
    }
  }
}

}  // namespace opscope::hooks::operator_names

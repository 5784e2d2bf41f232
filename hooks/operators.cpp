#include "hooks/operators.hpp"

#include <array>
#include <atomic>
#include <span>

#include "hooks/scopes.hpp"
#include "recording/gate.hpp"
#include "recording/name_table.hpp"

namespace opscope::hooks {
namespace {

using recording::Category;
using recording::NameId;
using recording::SpanWriter;

// Operator names by the address of their schema's text, shared by all threads.
struct Slot {
  std::atomic<const char*> address;  // Only compared, so relaxed order is enough.
  std::atomic<NameId> name;          // 0 if unknown. Its release store publishes the name's copy in the side file.
};

constexpr int kSlotBits = 13;
constexpr size_t kMaxProbes = 8;
std::array<Slot, (1 << kSlotBits) + kMaxProbes> slots{};

std::span<Slot, kMaxProbes> slots_for(const char* address) {
  const size_t first = (reinterpret_cast<uintptr_t>(address) * 0x9e3779b97f4a7c15) >> (64 - kSlotBits);
  return std::span<Slot, kMaxProbes>(&slots[first], kMaxProbes);
}

Slot* find_slot(const char* text) noexcept {
  for (Slot& slot : slots_for(text)) {
    const char* address = slot.address.load(std::memory_order_relaxed);
    if (address == text) [[likely]] {
      return &slot;
    }
    if (address == nullptr) break;
  }
  return nullptr;
}

bool learn_operator(const char* text) noexcept {
  const auto* name =
      recording::NameTable::instance().intern(Category::kOperator, recording::clip_text(text, recording::kMaxNameSize));
  if (name == nullptr) return false;
  for (Slot& slot : slots_for(text)) {
    const char* address = nullptr;
    if (slot.address.compare_exchange_strong(address, text, std::memory_order_relaxed) || address == text) {
      slot.name.store(name->id, std::memory_order_release);
      return true;
    }
  }
  return false;
}

void forget_operator(const char* text) noexcept {
  if (Slot* slot = find_slot(text)) slot->name.store(0, std::memory_order_relaxed);
}

bool begin_operator(const char* text, const void* call) noexcept {
  const Slot* slot = find_slot(text);
  const NameId name = slot != nullptr ? slot->name.load(std::memory_order_acquire) : 0;
  if (name == 0) [[unlikely]] {
    return false;
  }
  recording::gate::with_writer([&](SpanWriter& writer, uint32_t /*epoch*/) { writer.begin(name, call); });
  return true;
}

void end_operator(const void* call) noexcept {
  recording::gate::with_writer([&](SpanWriter& writer, uint32_t /*epoch*/) { writer.end(call); });
}

uint64_t begin_named(const char* name, bool is_scope) noexcept {
  return begin_keyed(is_scope ? Category::kScope : Category::kOperator, name);
}

}  // namespace

const Host& operator_host() {
  static constexpr Host kHost{begin_operator, end_operator, learn_operator, forget_operator, begin_named, end_keyed};
  return kHost;
}

}  // namespace opscope::hooks

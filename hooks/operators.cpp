#include "hooks/operators.hpp"

#include <array>
#include <atomic>
#include <cstring>

#include "hooks/scopes.hpp"
#include "recording/gate.hpp"
#include "recording/name_table.hpp"

namespace opscope::hooks {
namespace {

using recording::Category;
using recording::Name;
using recording::SpanWriter;

// Operator names by the address of their schema's text, shared by all threads. A custom operator's schema is freed
// with its library, and another may take its address, so a hit is checked against the text.
struct Slot {
  std::atomic<const char*> address;  // Only compared, so relaxed order is enough.
  std::atomic<const Name*> name;     // Its release store publishes the Name.
};

constexpr int kSlotBits = 14;
constexpr size_t kMaxProbes = 8;
std::array<Slot, (1 << kSlotBits) + kMaxProbes> slots{};

Slot* first_slot(const char* address) {
  return &slots[(reinterpret_cast<uintptr_t>(address) * 0x9e3779b97f4a7c15) >> (64 - kSlotBits)];
}

const Name* find_operator(const char* text) noexcept {
  const Slot* slot = first_slot(text);
  for (const Slot* const end = slot + kMaxProbes; slot != end; ++slot) {
    const char* address = slot->address.load(std::memory_order_relaxed);
    if (address == text) [[likely]] {
      const Name* name = slot->name.load(std::memory_order_acquire);
      return name != nullptr && std::strcmp(name->text.c_str(), text) == 0 ? name : nullptr;
    }
    if (address == nullptr) break;
  }
  return nullptr;
}

bool learn_operator(const char* text) noexcept {
  if (std::strlen(text) > recording::kMaxNameSize) return false;
  const Name* name = recording::NameTable::instance().intern(Category::kOperator, text);
  if (name == nullptr) return false;
  Slot* slot = first_slot(text);
  for (const Slot* const end = slot + kMaxProbes; slot != end; ++slot) {
    const char* address = nullptr;
    if (slot->address.compare_exchange_strong(address, text, std::memory_order_relaxed) || address == text) {
      slot->name.store(name, std::memory_order_release);
      return true;
    }
  }
  return false;
}

bool begin_operator(const char* text, const void* call) noexcept {
  const Name* name = find_operator(text);
  if (name == nullptr) [[unlikely]] {
    return false;
  }
  recording::gate::with_writer([&](SpanWriter& writer, uint32_t /*epoch*/) { writer.begin(name->id, call); });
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
  static constexpr Host kHost{begin_operator, end_operator, learn_operator, begin_named, end_keyed};
  return kHost;
}

}  // namespace opscope::hooks

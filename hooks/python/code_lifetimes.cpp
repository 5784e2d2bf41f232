#include "hooks/python/code_lifetimes.hpp"

#include <utility>

#include "base/failure.hpp"
#include "hooks/python/api.hpp"

namespace opscope::hooks::python {
namespace {

void (*free_code)(Object) = nullptr;

void note_and_free_code(Object code) {
  using namespace code_lifetimes;
  // Other code objects may share the mark. A thread that sees the new generation sets the mark again, so it must be
  // cleared first.
  if (std::atomic<bool>& mark = slot_of(marks, address_of(code)); mark.load(std::memory_order_relaxed)) {
    mark.store(false, std::memory_order_relaxed);
    marked_frees.fetch_add(1, std::memory_order_release);
  }
  // The count goes first, so a reader that sees the new version also sees the new count.
  all_frees.fetch_add(1, std::memory_order_release);
  slot_of(versions, address_of(code)).fetch_add(1, std::memory_order_release);
  free_code(code);
}

}  // namespace

// Replaces the code type's deallocator. Before 3.12, that is the only way to learn that a code object is freed.
void watch_code_lifetimes() {
  constexpr uintptr_t kTypeDealloc = 48;
  constexpr int kDeallocSlot = 52;
  if (free_code != nullptr) return;
  auto& dealloc = field_at<void (*)(Object)>(address_of(api().PyCode_Type) + kTypeDealloc);
  if (reinterpret_cast<void*>(dealloc) != api().PyType_GetSlot(api().PyCode_Type, kDeallocSlot)) {
    throw Failure("this interpreter's types do not have the memory layout that opscope expects");
  }
  free_code = std::exchange(dealloc, note_and_free_code);
}

}  // namespace opscope::hooks::python

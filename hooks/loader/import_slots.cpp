#include "hooks/loader/import_slots.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <memory>
#include <unordered_map>

namespace opscope::hooks {

ImportSlots::ImportSlots(Libraries libraries) : libraries_(libraries), process_(getpid()) {}

size_t ImportSlots::add(const std::vector<LoadedObject>& callers, Prefixes prefixes, const Router& route) {
  std::unordered_map<std::string_view, Slot> routes;
  std::vector<std::unique_ptr<void, int (*)(void*)>> references;  // They also keep the keys of `routes` valid.
  size_t count = 0;
  for (const LoadedObject& object : callers) {
    void* handle = object.keep_loaded();
    if (handle == nullptr) continue;
    if (libraries_ == Libraries::kFree) references.emplace_back(handle, dlclose);
    Caller caller{object, {}};
    object.for_each_slot(prefixes, [&](const char* symbol, void** address) {
      const auto [found, is_new] = routes.try_emplace(symbol);
      Slot& slot = found->second;
      if (is_new) {
        // The address is not read from the slot. With lazy binding, a slot points to the loader until the first call,
        // and calling the loader would overwrite our replacement.
        slot.function = dlsym(RTLD_DEFAULT, symbol);
        if (slot.function == nullptr) slot.function = dlsym(handle, symbol);
        if (slot.function != nullptr) slot.replacement = route(symbol, slot.function);
      }
      if (slot.replacement == nullptr) return;
      slot.address = address;
      slot.before = slot.function;
      caller.slots.push_back(slot);
    });
    count += caller.slots.size();
    if (!caller.slots.empty()) callers_.push_back(std::move(caller));
  }
  return count;
}

bool ImportSlots::change_slots(Caller& caller, bool redirects) noexcept {
  const AddressRange sealed = caller.object.sealed();
  const auto protect = [&](int access) { return mprotect(at_address<void>(sealed.begin), sealed.size(), access) == 0; };
  bool is_unsealed = false;
  for (Slot& slot : caller.slots) {
    const std::atomic_ref target(*slot.address);
    void* const held = target.load(std::memory_order_relaxed);
    // A slot that is not bound yet points into its library's own code. A slot that holds anything else but the function
    // was taken by another tool, and is left to it.
    if (redirects ? held != slot.function && !caller.object.code().contains(held) : held != slot.replacement) continue;
    if (!is_unsealed && sealed.contains(slot.address)) {
      if (!protect(PROT_READ | PROT_WRITE)) return false;
      is_unsealed = true;
    }
    if (redirects) slot.before = held;
    // The release store publishes the state that the replacement needs, as far as the caller's plain load allows.
    target.store(redirects ? slot.replacement : slot.before, std::memory_order_release);
  }
  if (is_unsealed) protect(PROT_READ);
  return true;
}

bool ImportSlots::change_all(bool redirects) noexcept {
  bool all = true;
  for (Caller& caller : callers_) {
    if (libraries_ == Libraries::kKept) {
      all = change_slots(caller, redirects) && all;
    } else if (getpid() == process_) {  // In a child, the loader's lock may be held for good.
      // Restoring is safe even in another object, because no slot of that holds a replacement.
      const auto change = [&](bool is_same) {
        all = (is_same || !redirects) && change_slots(caller, redirects) && all;
      };
      caller.object.while_loaded(std::cref(change));
    }
  }
  return all;
}

}  // namespace opscope::hooks

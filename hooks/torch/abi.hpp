// The boundary between the core, which is built once, and the hook, which is built for each LibTorch. Only plain data
// crosses it, so the two may come from different compilers. Any thread may call the host's functions.
#pragma once

#include <cstdint>

namespace opscope::hooks {

// Raise it with any change below: a program may carry a hook from another release.
inline constexpr uint32_t kAbiVersion = 1;

struct Host {
  // For a call that ends on this thread. Returns false, and does nothing, for a name that has not been learnt.
  bool (*begin_operator)(const char* name, const void* call) noexcept;
  void (*end_operator)(const void* call) noexcept;
  // `name` belongs to an operator's schema. Returns false if there is no room for it.
  bool (*learn_operator)(const char* name) noexcept;
  // Its schema is about to be freed, and another name may take the address.
  void (*forget_operator)(const char* name) noexcept;
  // For a span that may end on any thread, in any order.
  uint64_t (*begin_keyed)(const char* name, bool is_scope) noexcept;
  void (*end_keyed)(uint64_t key) noexcept;
};

struct TorchHook {
  const char* torch_version;
  // One call at a time. Returns false if LibTorch refused.
  bool (*set_enabled)(bool enabled) noexcept;
};

}  // namespace opscope::hooks

// Null if the hook was built for another version of this boundary.
extern "C" __attribute__((visibility("default"))) const opscope::hooks::TorchHook* opscope_torch_hook(
    uint32_t abi_version, const opscope::hooks::Host* host);

#include "hooks/hook_loader.hpp"

#include <dlfcn.h>

#include <atomic>
#include <memory>

#include "hooks/hook_cache.hpp"
#include "hooks/operators.hpp"
#include "recording/failure.hpp"

// Null unless the program links the hook itself. This reference is also what makes the linker export it.
#pragma weak opscope_torch_hook

namespace opscope::hooks {
namespace {

const TorchHook* open_hook(const std::filesystem::path& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "opscope_torch_hook") : nullptr;
  if (entry == nullptr) return nullptr;
  return reinterpret_cast<decltype(&opscope_torch_hook)>(entry)(kAbiVersion, &operator_host());
}

LoadedHook find_hook() {
  if (const TorchHook* hook =
          opscope_torch_hook != nullptr ? opscope_torch_hook(kAbiVersion, &operator_host()) : nullptr) {
    return {*hook, "linked into the program"};
  }
  const auto torch = find_loaded_libtorch();
  if (!torch) {
    throw Failure(
        "LibTorch is not loaded in this process; import torch or load libtorch_cpu.so first, or for a static "
        "LibTorch, link with find_package(opscope)");
  }
  // A cache that is shared between machines can hold a hook that needs a newer C++ library than this one.
  std::filesystem::path path;
  for (const bool rebuild : {false, true}) {
    path = cached_hook(*torch, rebuild);
    if (const TorchHook* hook = open_hook(path)) return {*hook, path};
  }
  const char* reason = dlerror();
  throw Failure(
      "cannot load the operator hook: {}; set CXX to a compiler that suits this torch, and OPSCOPE_CACHE to "
      "a folder that allows executables",
      reason != nullptr ? reason : path.c_str());
}

}  // namespace

const LoadedHook& load_hook() {
  // No lock, because a fork during a build would leave it held in the child. The release publishes the LoadedHook.
  static std::atomic<const LoadedHook*> loaded{nullptr};
  const LoadedHook* known = loaded.load(std::memory_order_acquire);
  if (known != nullptr) return *known;
  auto found = std::make_unique<LoadedHook>(find_hook());
  return loaded.compare_exchange_strong(known, found.get(), std::memory_order_acq_rel) ? *found.release() : *known;
}

}  // namespace opscope::hooks

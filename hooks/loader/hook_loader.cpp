#include "hooks/loader/hook_loader.hpp"

#include <dlfcn.h>

#include <atomic>
#include <memory>

#include "base/failure.hpp"
#include "hooks/loader/hook_cache.hpp"
#include "hooks/operators/operators.hpp"

// Null unless the program links the hook itself. This reference is also what makes the linker export it.
#pragma weak opscope_torch_hook

namespace opscope::hooks {
namespace {

struct LoadedPart {
  const void* functions;
  std::string origin;
  bool is_linked;
};

const void* open_part(const std::filesystem::path& path, std::string_view part, const void* host) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, fmt::format("opscope_torch_{}", part).c_str()) : nullptr;
  return entry != nullptr ? reinterpret_cast<PartEntry*>(entry)(kAbiVersion, host) : nullptr;
}

LoadedPart find_part(std::string_view part, PartEntry* linked, const void* host) {
  if (const void* functions = linked != nullptr ? linked(kAbiVersion, host) : nullptr) {
    return {functions, "linked into the program", true};
  }
  const auto torch = find_loaded_libtorch();
  if (!torch) {
    throw Failure(
        "LibTorch is not loaded in this process; import torch or load libtorch_cpu.so first, or for a static "
        "LibTorch, link with find_package(opscope)");
  }
  // The second try rebuilds the hook. A cache that is shared between machines can hold a hook that needs a newer C++
  // library than this machine has.
  std::filesystem::path path;
  for (const bool rebuild : {false, true}) {
    path = cached_hook(*torch, part, rebuild);
    if (const void* functions = open_part(path, part, host)) return {functions, path, false};
  }
  const char* reason = dlerror();
  throw Failure(
      "cannot load the {}: {}; set CXX to a compiler that suits this torch, and OPSCOPE_CACHE to "
      "a folder that allows executables",
      title_of_part(part), reason != nullptr ? reason : path.c_str());
}

}  // namespace

const void* load_part(std::string_view part, PartEntry* linked, const void* host) {
  return find_part(part, linked, host).functions;
}

const LoadedHook& load_hook() {
  // There is no lock, because a fork during a build would leave it held in the child. The release store publishes the
  // LoadedHook.
  static std::atomic<const LoadedHook*> loaded{nullptr};
  const LoadedHook* known = loaded.load(std::memory_order_acquire);
  if (known != nullptr) return *known;
  const LoadedPart part = find_part("hook", opscope_torch_hook, &operator_host());
  auto found = std::make_unique<LoadedHook>(
      LoadedHook{*static_cast<const TorchHook*>(part.functions), part.origin, part.is_linked});
  return loaded.compare_exchange_strong(known, found.get(), std::memory_order_acq_rel) ? *found.release() : *known;
}

}  // namespace opscope::hooks

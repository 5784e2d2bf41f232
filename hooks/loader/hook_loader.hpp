// Connects the core to the hook for this process's LibTorch. Any thread may call it.
#pragma once

#include <string>

#include "hooks/torch/abi.hpp"

namespace opscope::hooks {

struct LoadedHook {
  const TorchHook& hook;
  std::string origin;
};

// Takes the hook that the program was linked with, else the cached one, else builds one. The result lasts.
const LoadedHook& load_hook();

// The same for another source of hooks/torch/. Throws if it cannot. `linked` is its entry, which the caller declares
// with `#pragma weak`: that is null unless the program links the part, and it makes the linker export it.
const void* load_part(std::string_view part, PartEntry* linked, const void* host);

}  // namespace opscope::hooks

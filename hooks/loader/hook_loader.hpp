// Loads the hooks for this process's LibTorch, and connects them to the core. Any thread may call these.
#pragma once

#include <string>

#include "hooks/torch/abi.hpp"

namespace opscope::hooks {

struct LoadedHook {
  const TorchHook& hook;
  std::string origin;
  bool is_linked;  // Into the program.
};

// Returns the operator hook: the one that the program was linked with, or else the cached one, or else a newly built
// one. The result is valid until the process ends.
const LoadedHook& load_hook();

// Loads another part (a source of hooks/torch/) in the same way, and returns its table of functions. Throws on failure.
// `linked` is the part's entry point, which the caller declares with `#pragma weak`. It is null unless the program
// links the part, and the weak reference makes the linker export it.
const void* load_part(std::string_view part, PartEntry* linked, const void* host);

}  // namespace opscope::hooks

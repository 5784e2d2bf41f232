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

}  // namespace opscope::hooks

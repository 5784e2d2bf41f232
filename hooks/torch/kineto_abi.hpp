// The binary interface of the hook that reports the state of Kineto, the library behind torch.profiler. See abi.hpp for
// the rules.
#pragma once

#include "abi.hpp"

namespace opscope::hooks {

enum class KinetoState : uint32_t { kUnused, kIdle, kActive };

struct KinetoPart {
  // `api` is what libkineto::api() returns. The core looks that up, because a LibTorch may lack it.
  KinetoState (*state)(void* api) noexcept;
};

}  // namespace opscope::hooks

extern "C" __attribute__((visibility("default"))) opscope::hooks::PartEntry opscope_torch_kineto;

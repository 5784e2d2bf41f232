// Chooses how operators are seen, by the direct hook or by LibTorch's callback, and switches that hook on and off.
// Calls must not overlap.
#pragma once

#include <string>

#include "hooks/torch/abi.hpp"
#include "hooks/tracer.hpp"

namespace opscope::hooks {

struct OperatorHook {
  Callback callback{};  // The direct hook needs it too, for the calls that it does not wrap.
  bool wraps = false;
  bool needs_sequence_numbers = false;
};

// Sets `hook.wraps`, and notes the choice and its reason in `metadata`. `obstacle` says which tracer needs the
// callback, if any does.
void choose_hook(const TracerSettings& settings, const char* obstacle, OperatorHook& hook, Metadata& metadata);

// Installs, changes or removes the hook. Returns false if LibTorch refused.
bool set_hook(const OperatorHook& hook) noexcept;

}  // namespace opscope::hooks

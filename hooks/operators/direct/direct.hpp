// Records operators without RecordFunction, which is most of what the callback costs.
//
// LibTorch's libraries call at::_ops::NAME::call through slots that the loader fills, and each such function asks
// at::getStepCallbacksUnlessEmpty() which callbacks to run, through a slot too. Both kinds of slot are redirected:
//
//   1. The wrapper (wrapper.hpp) notes the operator, and calls its function.
//   2. The function asks for the callbacks. If the question comes from the noted operator's own code, and opscope's
//      callback is the only one, step_callbacks() writes the begin record and answers that there are none.
//   3. The wrapper has the end record written.
//
// The callback stays registered, and in every other case the question is passed on to LibTorch. So an operator is
// recorded in exactly one of the two ways, and a call that is not wrapped costs time but is not lost. While another
// client of RecordFunction is active, all operators take the callback, and that client sees no difference.
#pragma once

#include <cstdint>

#include "hooks/torch/abi.hpp"
#include "hooks/torch/direct_abi.hpp"

namespace opscope::hooks::direct {

// The type of at::getStepCallbacksUnlessEmpty(). `answer` is the address of the std::optional that it returns.
using StepCallbacks = void*(void* answer, uint32_t scope);
StepCallbacks step_callbacks;

struct LibTorchFacts {
  StepCallbacks* step_callbacks;
  CallbackFacts callbacks;
  const DirectPart* part;
  const TorchHook* hook;
};

// Call this once, before any slot is redirected.
void connect(const LibTorchFacts& facts) noexcept;
// Call this only while the gate is closed.
void configure(const Callback& callback, bool needs_sequence_numbers) noexcept;

// Runs DirectPart::call_as_strided() with the slots redirected. Returns true if the call took all three steps, and its
// arguments were where they were expected.
bool passes_trial(void* wrapped_as_strided) noexcept;

}  // namespace opscope::hooks::direct

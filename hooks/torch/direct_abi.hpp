// The binary interface of the direct hook, which tells the core what it must know of this LibTorch to wrap its
// operators. hooks/operators/direct/direct.hpp explains the method, and abi.hpp has the rules of this interface.
#pragma once

#include <cstddef>

#include "abi.hpp"
#include "shapes_abi.hpp"

namespace opscope::hooks {

// The wrapper keeps a call's arguments as an array of words. These are the positions of the six integer registers, of
// the eight floating-point registers, and of the arguments that the caller put on the stack.
inline constexpr uint16_t kIntegerWords = 0;
inline constexpr uint16_t kRealWords = 6;
inline constexpr uint16_t kStackWords = 16;

// What is known of the function at::_ops::NAME::call of one operator. It lasts as long as the process.
struct DirectOperator {
  const char* name;
  uint8_t stack_words;  // Its arguments take at most this many words of the stack.
  bool has_reals;       // It has arguments in floating-point registers.
};

// A view of at::RecordFunctionTLS.
struct ThreadCallbacks {
  const void* first;
  const void* last;
  const void* capacity;
  bool enabled;

  bool only_global_ones_run() const noexcept { return enabled && first == last; }
};

// Receives the values of a call, in order. A list is followed by its items, and view.items has only their count.
struct ViewReceiver {
  void (*receive)(void* context, const ValueView& view);
  void* context;
};

struct CallbackFacts {
  const size_t* version;    // LibTorch raises this counter whenever its list of global callbacks changes.
  size_t has_value_offset;  // The position of the flag in a std::optional<at::StepCallbacks>.
};

struct DirectPart {
  // Finds LibTorch's list of global callbacks in `data`, which is LibTorch's writable memory, and checks the layouts
  // that the core relies on. Returns null on success, and otherwise says what failed. Call it first, and only once.
  const char* (*prepare)(const void* data, size_t size, CallbackFacts* facts) noexcept;
  // Takes the symbol of an at::_ops::NAME::call, and the NAME within it. Returns null if the operator must not be
  // wrapped, because LibTorch does not observe it, or it has a parameter of an unknown type. Calls must not overlap.
  const DirectOperator* (*describe)(const char* symbol, const char* name, size_t length) noexcept;
  // Calls aten::as_strided through `wrapper`, unseen by any callback or mode. Returns the value that hash_inputs() must
  // give for that call, or 0 if the call's result was wrong.
  uint64_t (*call_as_strided)(void* wrapper) noexcept;

  // The address stays valid for as long as the calling thread lives.
  const ThreadCallbacks* (*thread_callbacks)() noexcept;
  // Whether the list of global callbacks has one entry. The answer is valid if the version did not change meanwhile.
  bool (*has_one_callback)() noexcept;
  uint64_t (*thread_number)() noexcept;
  int64_t (*sequence_number)() noexcept;  // That of the next autograd node, or -1 if gradients are off.

  // These give what the shapes hook gives for the same call. `words` are the arguments, and `returned` is the
  // function's result register. A hash of 0 means that only the shapes hook can describe this call, or for the outputs,
  // that there are none.
  uint64_t (*hash_inputs)(const DirectOperator& op, const uint64_t* words) noexcept;
  uint64_t (*hash_outputs)(const DirectOperator& op, const void* returned) noexcept;
  void (*view_inputs)(const DirectOperator& op, const uint64_t* words, ViewReceiver receiver);
  void (*view_outputs)(const DirectOperator& op, const void* returned, ViewReceiver receiver);
};

}  // namespace opscope::hooks

extern "C" __attribute__((visibility("default"))) opscope::hooks::PartEntry opscope_torch_direct;

// The wrapper that stands in the loader's slots for at::_ops::NAME::call. It serves every signature, so it is written
// in assembly, for x86-64 only. It is an ordinary function with an ordinary frame: it calls the operator's function
// with the same registers and a copy of the stack arguments, and returns the same result registers.
//
// The wrapper records nothing itself. It leaves a note in DirectThread::pending before the call, and afterwards calls
// the function in WrappedCall::end, also when an exception passes. direct.cpp takes the note, and sets that function.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "hooks/torch/direct_abi.hpp"
#include "recording/format/layout.hpp"

namespace opscope::hooks {

struct WrappedOperator {
  uintptr_t function;
  uint8_t stack_words;  // An even number, which keeps the stack aligned.
  bool has_reals;
  uint16_t code_size;
  // The head of its begin record, or 0 before its first call. The release store publishes the name's copy in the live
  // file.
  mutable std::atomic<recording::Head> begin;

  const DirectOperator& facts() const noexcept;
};

// The wrapper's frame. Its address is the key of the operator's span.
struct WrappedCall {
  std::array<uint64_t, 5> other_results;
  const void* returned;  // The first result register. The observers see null after an exception.
  void (*end)(WrappedCall& call, bool has_returned) noexcept;

  // The wrapper leaves these alone. They are set only for a call that is passed to the observers.
  const WrappedOperator* op;
  int64_t sequence_number;
  uint64_t inputs_hash;

  std::array<uint64_t, kStackWords> words;  // The caller's stack arguments follow.

  const uint64_t* arguments() const { return reinterpret_cast<const uint64_t*>(this + 1) - kStackWords; }
};

struct PendingCall {
  const WrappedOperator* op;  // Null unless the wrapper has just called the operator's function.
  WrappedCall* call;
};

// The state of one thread. It is a single variable because each thread-local variable costs a look-up.
struct DirectThread {
  PendingCall pending;
  const ThreadCallbacks* callbacks;  // Set before the versions are.
  // Versions of LibTorch's list of global callbacks: the last that held only opscope's, and the last that was examined.
  size_t alone_version;
  size_t examined_version;
  uint64_t number;  // LibTorch's number for the thread.
};
extern "C" constinit thread_local DirectThread opscope_direct_thread;

// Returns a function that calls `function` through the wrapper, and that stays valid for good. Returns null if there is
// no room for another, or no wrapper for this processor. Common operators are placed together. Calls must not overlap.
void* wrap(const void* function, size_t code_size, const DirectOperator& facts, bool is_common) noexcept;

#if defined(__x86_64__)
inline constexpr bool kHasWrapper = true;
#else
inline constexpr bool kHasWrapper = false;
#endif

}  // namespace opscope::hooks

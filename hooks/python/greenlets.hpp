// Greenlets, as in gevent and eventlet, take turns on one thread, so what a thread was last doing may be another
// greenlet's. Each has its own chain of Python frames, though. So a call that is open is kept with the frame that made
// it, and belongs to the running greenlet if that frame is in the running chain. This needs no hook in greenlet, and no
// GIL. Each function works on the calling thread's own calls.
#pragma once

#include <atomic>

#include "hooks/python/module_paths.hpp"

namespace opscope::hooks::python {

// Set for good once the job has imported greenlet, and a layout is adopted. Its release store publishes that.
inline constinit std::atomic<bool> greenlets_in_use{false};

inline bool has_greenlets() noexcept { return greenlets_in_use.load(std::memory_order_acquire); }

struct ModuleCall {
  Caller caller;
  const void* node;  // The autograd node that was running when it began. A later one has a module of its own.
};

namespace greenlets {

// Needs the GIL. `function` is about to be called on `module`, which may be null. Returns what close_call() takes.
uintptr_t open_call(Object function, Object module, const ModuleCall& call) noexcept;
void close_call(uintptr_t key) noexcept;
// The running greenlet's innermost open call, or null.
const ModuleCall* innermost_call() noexcept;

// Whether the running greenlet has this frame.
bool is_running(uintptr_t frame) noexcept;

}  // namespace greenlets
}  // namespace opscope::hooks::python

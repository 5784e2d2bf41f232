// Tracks the open module calls of a job that uses greenlets, as gevent and eventlet do.
//
// Greenlets take turns on one thread, so a thread's latest module call may belong to another greenlet. But each
// greenlet has its own chain of Python frames. So each open call is stored under the frame that made it, and belongs to
// the running greenlet if that frame is in the running chain. This needs no hook in greenlet, and no GIL. Each function
// works on the calling thread's own calls.
#pragma once

#include <atomic>

#include "hooks/python/module_paths.hpp"

namespace opscope::hooks::python {

// Set, and never cleared, once the job has imported greenlet and a frame layout is adopted. The release store publishes
// the layout.
inline constinit std::atomic<bool> greenlets_in_use{false};

inline bool has_greenlets() noexcept { return greenlets_in_use.load(std::memory_order_acquire); }

struct ModuleCall {
  Caller caller;
  const void* node;  // The autograd node that was running when the call began. Any other node has its own module.
};

namespace greenlets {

// Notes that `function` is about to be called on `module`, which may be null. Returns the key for close_call(). Needs
// the GIL.
uintptr_t open_call(Object function, Object module, const ModuleCall& call) noexcept;
void close_call(uintptr_t key) noexcept;
// The running greenlet's innermost open call, or null.
const ModuleCall* innermost_call() noexcept;

// Whether the running greenlet has this frame.
bool is_running(uintptr_t frame) noexcept;

}  // namespace greenlets
}  // namespace opscope::hooks::python

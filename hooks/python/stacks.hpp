// Turns the calling thread's Python stack into one interned id. Each frame is interned with the id of its caller, so
// the innermost frame's id stands for the whole stack. A stack that was seen before costs one walk over its frames and
// one hash look-up.
#pragma once

#include "hooks/python/api.hpp"
#include "recording/format/layout.hpp"

namespace opscope::hooks::python {

// Enables current_stack() for the life of the process. Needs the GIL, and adopt_layout() must have succeeded.
// `backward_code` is the code object of the function that enters autograd's engine, and may be null.
void watch_stacks(Object backward_code);

// Returns the id of this thread's stack. Returns 0 if there is no stack, or no room to store it, which is counted as a
// limit hit. In a backward pass, `forward` is the stack that created the running node, and it replaces the frames that
// called the engine. Any thread may call it, with or without the GIL.
recording::NameId current_stack(recording::NameId forward) noexcept;

// Freezes the stack that current_stack() returns on this thread, until the matching release_stack(). This is for
// torch.compile, which runs operators from tens of thousands of places. Those stacks say nothing about the job, and
// would use up the room for frames.
void hold_stack() noexcept;
void release_stack() noexcept;

}  // namespace opscope::hooks::python

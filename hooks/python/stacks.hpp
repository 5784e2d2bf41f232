// The calling thread's Python stack as one interned id. A stack that was seen before costs one walk over its frames
// and one look-up.
#pragma once

#include "hooks/python/api.hpp"
#include "recording/format/layout.hpp"

namespace opscope::hooks::python {

// Needs the GIL and an adopted layout. `backward_code` belongs to the function that enters autograd's engine, and may
// be null. What it sets up stays for the life of the process.
void watch_stacks(Object backward_code);

// Any thread, with or without the GIL. 0 if there is none, or no room for it, which is counted. In a backward pass,
// `forward` is the stack that made the running node, which then takes the place of the frames that called the engine.
recording::NameId current_stack(recording::NameId forward) noexcept;

// From here to the matching release, this thread's stack counts as what it is now. The compiler runs operators from
// tens of thousands of places, which say nothing of the job and would use up the room for frames.
void hold_stack() noexcept;
void release_stack() noexcept;

}  // namespace opscope::hooks::python

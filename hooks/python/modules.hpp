// Follows which nn.Module each thread is in.
//
// A Python function is called through a pointer in its object, and this replaces the one in Module.__call__. The
// function and its code stay the same, so torch.compile sees no change, and no Python runs for a module's call.
#pragma once

#include "hooks/python/api.hpp"
#include "hooks/python/autograd.hpp"

namespace opscope::hooks::python {

// These need the GIL and an adopted layout. `call` is the function Module.__call__.
void watch_modules(Object module_class, Object call);
void unwatch_modules();
// A new reference to a function that calls `function`, at any later time, as a part of this thread's present module.
Object keep_in_current_module(Object function);

// Any thread, with or without the GIL. 0 outside modules.
recording::NameId current_module(const Backward& backward) noexcept;

}  // namespace opscope::hooks::python

// Tracks which nn.Module each thread is running.
//
// CPython calls a Python function through a pointer in the function object (vectorcall), and opscope replaces that
// pointer in Module.__call__. The function and its code stay the same, so torch.compile sees no change, and a module's
// call runs no extra Python code.
#pragma once

#include "hooks/python/api.hpp"
#include "hooks/python/autograd.hpp"

namespace opscope::hooks::python {

// These need the GIL, and adopt_layout() must have succeeded. `call` is the function Module.__call__.
void watch_modules(Object module_class, Object call);
void unwatch_modules();
// Returns a new reference to a wrapper of `function`. Whenever the wrapper is called, its operators are charged to the
// module that this thread is in at present.
Object keep_in_current_module(Object function);

// Returns the name of the module that this thread is in, or 0 outside any module. Any thread may call it, with or
// without the GIL.
recording::NameId current_module(const Backward& backward) noexcept;

}  // namespace opscope::hooks::python

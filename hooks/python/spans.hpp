// Python callables, implemented in C, that record spans. They contain no Python code, so torch.compile has nothing to
// trace.
//
// Each function here returns a new reference, or null with Python's error set. They need the GIL, and work with any
// CPython.
#pragma once

#include "hooks/python/api.hpp"

namespace opscope::hooks::python {

// Returns a function for gc.callbacks, which records the garbage collections that take 1 ms or more.
Object make_collection_callback();
// Returns a wrapper that calls `function` inside an operator's span. `name` is a str.
Object make_operator(Object name, Object function);

}  // namespace opscope::hooks::python

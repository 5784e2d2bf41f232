// Python callables, written in C, that put spans on record. Each result is a new reference, or null with Python's error
// set. They need the GIL, and serve any CPython. Being no Python code, they are nothing that torch.compile could trace.
#pragma once

#include "hooks/python/api.hpp"

namespace opscope::hooks::python {

// For gc.callbacks. It records the longer pauses.
Object make_collection_callback();
// Calls `function` inside the span of an operator. `name` is a str.
Object make_operator(Object name, Object function);

}  // namespace opscope::hooks::python

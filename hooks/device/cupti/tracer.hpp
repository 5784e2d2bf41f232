// The CUPTI tracer, which records CUDA's kernels, copies and runtime calls. hooks/tracer.hpp gives a tracer's life
// cycle.
#pragma once

#include "hooks/tracer.hpp"

namespace opscope::hooks {

// Never returns null. Throws a Failure that says why CUPTI cannot be used.
TracerFactory make_cupti_tracer;

// CUPTI has one client at a time. This releases CUPTI for torch.profiler if `lent` is true, and otherwise takes it
// back. Returns whether there is a CUPTI tracer. Any thread may call it.
bool lend_cupti(bool lent) noexcept;

}  // namespace opscope::hooks

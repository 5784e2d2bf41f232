// Kernels, copies and runtime calls from CUPTI. See tracer.hpp for the threading.
#pragma once

#include "hooks/tracer.hpp"

namespace opscope::hooks {

// Never null. Throws a Failure that says why CUPTI cannot serve.
TracerFactory make_cupti_tracer;

// CUPTI serves one client at a time. This lets go of it for torch.profiler, or takes it back. Returns whether there is
// a CUPTI tracer. Any thread may call it.
bool lend_cupti(bool lent) noexcept;

}  // namespace opscope::hooks

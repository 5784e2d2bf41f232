// The collectives tracer, which records each collective of torch.distributed as a span from its call to its completion.
// hooks/tracer.hpp gives a tracer's life cycle.
#pragma once

#include "hooks/tracer.hpp"

namespace opscope::hooks {

TracerFactory make_collectives_tracer;

// Loads the collectives hook, and compiles it first if needed. No collective is recorded before this call. A failure
// only prints a warning. Any thread may call it.
void watch_collectives() noexcept;

}  // namespace opscope::hooks

// The sampler: one thread that samples the other threads' stacks and states (the option `stack_rate`), and the
// process's use of CPU and memory (the option `system`). They share the thread because waking it is much of the cost.
#pragma once

#include "hooks/tracer.hpp"

namespace opscope::hooks {

TracerFactory make_sampler;

}  // namespace opscope::hooks

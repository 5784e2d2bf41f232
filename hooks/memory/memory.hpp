// The memory tracer, which records LibTorch's allocations and frees. hooks/tracer.hpp gives a tracer's life cycle.
#pragma once

#include "hooks/tracer.hpp"

namespace opscope::hooks {

TracerFactory make_memory_tracer;

}  // namespace opscope::hooks

// Allocations and frees. See tracer.hpp for the threading.
#pragma once

#include "hooks/tracer.hpp"

namespace opscope::hooks {

TracerFactory make_memory_tracer;

}  // namespace opscope::hooks

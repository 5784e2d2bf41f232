// The system tracer, which samples CPU use and resident memory on a thread of its own. hooks/tracer.hpp gives a
// tracer's life cycle.
#pragma once

#include "hooks/tracer.hpp"

namespace opscope::hooks {

TracerFactory make_system_tracer;

}  // namespace opscope::hooks

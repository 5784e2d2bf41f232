// The Python context tracer. It records the module and the Python stack of each outermost operator, and links backward
// operators to their forward ones. hooks/tracer.hpp gives a tracer's life cycle.
#pragma once

#include "hooks/tracer.hpp"

namespace opscope::hooks {

TracerFactory make_python_context_tracer;

}  // namespace opscope::hooks

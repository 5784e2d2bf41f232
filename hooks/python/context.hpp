// Gives each outermost operator the module and the Python stack that it comes from, and joins backward operators to
// their forward ones. See tracer.hpp for the threading.
#pragma once

#include "hooks/tracer.hpp"

namespace opscope::hooks {

TracerFactory make_python_context_tracer;

}  // namespace opscope::hooks

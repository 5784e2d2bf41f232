// The inputs and outputs of each operator. See tracer.hpp for the threading.
#pragma once

#include "hooks/tracer.hpp"

namespace opscope::hooks {

TracerFactory make_shapes_tracer;

}  // namespace opscope::hooks

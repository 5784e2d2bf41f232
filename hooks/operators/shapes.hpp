// The shapes tracer, which records the inputs and outputs of each operator. hooks/tracer.hpp gives a tracer's life
// cycle.
#pragma once

#include "hooks/tracer.hpp"

namespace opscope::hooks {

TracerFactory make_shapes_tracer;

}  // namespace opscope::hooks

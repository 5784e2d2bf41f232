// Chooses the tracer for device work (CUPTI, events or none) from the `device` option and from what the machine has.
// hooks/tracer.hpp gives a tracer's life cycle.
#pragma once

#include "hooks/tracer.hpp"

namespace opscope::hooks {

TracerFactory make_device_tracer;

}  // namespace opscope::hooks

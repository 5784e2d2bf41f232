// Chooses the tracer of device work. See tracer.hpp for the threading.
#pragma once

#include "hooks/tracer.hpp"

namespace opscope::hooks {

TracerFactory make_device_tracer;

}  // namespace opscope::hooks

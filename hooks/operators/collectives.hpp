// Collectives of torch.distributed, each as a span from its call to its completion. See tracer.hpp for the threading.
#pragma once

#include "hooks/tracer.hpp"

namespace opscope::hooks {

TracerFactory make_collectives_tracer;

// Until this is called, no collective is seen and nothing is compiled. Any thread may call it. A failure is a warning.
void watch_collectives() noexcept;

}  // namespace opscope::hooks

// The events tracer, which measures each operator's time on a device between two events of the device's backend.
// hooks/tracer.hpp gives a tracer's life cycle.
#pragma once

#include <string_view>

#include "hooks/tracer.hpp"

namespace opscope::hooks {

// Never returns null. It touches no device until the job does. Throws if the events hook cannot be built.
TracerFactory make_events_tracer;

// Times the work that the calling thread launches on its current device while this object exists. It is for kernels
// that do not go through the dispatcher. Construct it inside the kernel's span. It does nothing unless the events
// tracer is recording.
class KernelEvents {
 public:
  // `has_span` is false if the filter left the kernel's span out. The time then goes to the operator around it.
  KernelEvents(std::string_view name, bool has_span) noexcept;
  KernelEvents(const KernelEvents&) = delete;
  KernelEvents& operator=(const KernelEvents&) = delete;
  ~KernelEvents();

 private:
  bool has_begun_;
};

}  // namespace opscope::hooks

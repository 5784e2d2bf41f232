// Each operator's time on a device, between two events of its backend. See tracer.hpp for the threading.
#pragma once

#include <string_view>

#include "hooks/tracer.hpp"

namespace opscope::hooks {

// Never null. It touches no device until the job does. Throws if its part cannot be built.
TracerFactory make_events_tracer;

// Times what the calling thread launches on its current device meanwhile, for a kernel that passes by the dispatcher.
// Make it inside the kernel's span. Unless events are being recorded it does nothing.
class KernelEvents {
 public:
  // If the filter left its span out, its time goes to the operator around it.
  KernelEvents(std::string_view name, bool has_span) noexcept;
  KernelEvents(const KernelEvents&) = delete;
  KernelEvents& operator=(const KernelEvents&) = delete;
  ~KernelEvents();

 private:
  bool has_begun_;
};

}  // namespace opscope::hooks

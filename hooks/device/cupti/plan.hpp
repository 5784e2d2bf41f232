// The settings and the starting state for one period of CUPTI tracing, from an enable to a disable.
#pragma once

#include <memory>

#include "hooks/device/cupti/calls.hpp"
#include "hooks/device/cupti/library.hpp"
#include "hooks/device/cupti/warnings.hpp"

namespace opscope::hooks::cupti {

struct Plan {
  Library library;
  Calls calls;
  bool queue_times = false;
  uint64_t ids_used = 0;              // The highest correlation id in the recording.
  bool is_first_profile = true;       // Neither opscope nor torch.profiler has traced this process before.
  bool beside_idle_profiler = false;  // torch.profiler has run, and may have kept its subscription.
  std::shared_ptr<Warnings> warnings = std::make_shared<Warnings>();  // Shared by the whole recording.
};

}  // namespace opscope::hooks::cupti

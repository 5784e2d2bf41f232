// The runtime and driver calls that are recorded: those that give the GPU work, wait for it, or can take long.
// Getters and queries outnumber them several times, and tracing those is much of what CUPTI would cost.
// Any thread may read a Calls.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "hooks/device/cupti/library.hpp"

namespace opscope::hooks::cupti {

// Harmless at any time, so opscope makes this call itself to reach CUPTI from inside the driver.
inline constexpr std::string_view kOwnCall = "cuDeviceGetCount";

struct CallType {
  enum class Role : uint8_t { kOther, kLaunch, kGraphLaunch, kBeginCapture, kEndCapture };

  std::string name;  // As in "cudaLaunchKernel".
  Role role;
};

using CallId = std::pair<Domain, uint32_t>;

// The ids are taken from the library's own names, so calls that are new in it are found too.
struct Calls {
  std::map<CallId, CallType> recorded;
  std::vector<CallId> others;
};

Calls list_calls(const Library& library);

}  // namespace opscope::hooks::cupti

// Chooses the CUDA runtime and driver calls to record: those that give the GPU work, wait for it, or can take long.
// Getters and queries outnumber them several times over, and tracing those would be much of CUPTI's cost. Any thread
// may read a Calls.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "hooks/device/cupti/library.hpp"

namespace opscope::hooks::cupti {

// This call is harmless at any time, so opscope makes it when it needs a callback or a record from CUPTI.
inline constexpr std::string_view kOwnCall = "cuDeviceGetCount";

struct CallType {
  enum class Role : uint8_t { kOther, kLaunch, kGraphLaunch, kBeginCapture, kEndCapture };

  std::string name;  // As in "cudaLaunchKernel".
  Role role;
};

using CallId = std::pair<Domain, uint32_t>;

// The ids come from the names that the loaded CUPTI reports, so calls that are new in that version are found too.
struct Calls {
  std::map<CallId, CallType> recorded;
  std::vector<CallId> others;
};

Calls list_calls(const Library& library);

}  // namespace opscope::hooks::cupti

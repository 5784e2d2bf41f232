#include "hooks/device/cupti/calls.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace opscope::hooks::cupti {
namespace {

constexpr uint32_t kMaxCallIds = 4096;

bool is_recorded_call(std::string_view name) {
  static constexpr std::array kWords{
      "Launch",      "Memcpy",      "Memset",      "Prefetch",     "MemOp",      "WaitValue",  "WriteValue",
      "Synchronize", "WaitEvent",   "EventRecord", "Malloc",       "MemAlloc",   "HostAlloc",  "HostRegister",
      "Free",        "MemCreate",   "MemMap",      "MemUnmap",     "MemRelease", "ModuleLoad", "LibraryLoad",
      "Instantiate", "GraphUpload", "EndCapture",  "BeginCapture", "Semaphores", "Decompress"};
  const auto is_mentioned = [&](const char* word) { return mentions(name, word); };
  return name == kOwnCall || (!mentions(name, "Node") && std::ranges::any_of(kWords, is_mentioned));
}

// Removes a suffix such as "_v7000", the CUDA version that introduced the call. "_v2" is part of the name, and stays.
std::string_view without_cuda_version(std::string_view name) {
  const size_t at = name.rfind("_v");
  const bool is_version = at != std::string_view::npos && name.size() - at >= 6 &&
                          name.find_first_not_of("0123456789", at + 2) == std::string_view::npos;
  return is_version ? name.substr(0, at) : name;
}

CallType::Role role_of(std::string_view name) {
  using Role = CallType::Role;
  if (mentions(name, "BeginCapture")) return Role::kBeginCapture;
  if (mentions(name, "EndCapture")) return Role::kEndCapture;
  if (mentions(name, "GraphLaunch")) return Role::kGraphLaunch;
  return mentions(name, "Launch") || mentions(name, "Memcpy") || mentions(name, "Memset") ? Role::kLaunch
                                                                                          : Role::kOther;
}

}  // namespace

Calls list_calls(const Library& library) {
  Calls calls;
  for (const Domain domain : {Domain::kDriver, Domain::kRuntime}) {
    for (uint32_t id = 1; id < kMaxCallIds; ++id) {
      const char* raw = nullptr;
      if (library.get_call_name(domain, id, &raw) != 0 || raw == nullptr) continue;
      const std::string_view name = without_cuda_version(raw);
      if (is_recorded_call(name)) {
        calls.recorded[{domain, id}] = {std::string(name), role_of(name)};
      } else {
        calls.others.emplace_back(domain, id);
      }
    }
  }
  return calls;
}

}  // namespace opscope::hooks::cupti

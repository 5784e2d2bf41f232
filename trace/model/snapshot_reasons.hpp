// How the reason starts that an automatic snapshot stores, and that findings go by. Any thread may use these.
#pragma once

#include "trace/model/events.hpp"

namespace opscope::trace {

inline constexpr std::string_view kHangReason = "no operator has begun or ended for ";
inline constexpr std::string_view kExceptionReason = "uncaught ";

inline bool is_snapshot_for(const Report& report, std::string_view reason) {
  const auto snapshot = report.metadata.find("snapshot");
  return snapshot != report.metadata.end() && snapshot->second.starts_with(reason);
}

}  // namespace opscope::trace

// How the reason starts that an automatic snapshot stores, and that findings go by. Any thread may use these.
#pragma once

#include "trace/model/events.hpp"

namespace opscope::trace {

inline constexpr std::string_view kHangReason = "no operator has begun or ended for ";
inline constexpr std::string_view kExceptionReason = "uncaught ";

inline bool is_snapshot_for(const FileInfo& file_info, std::string_view reason) {
  const auto snapshot = file_info.metadata.find("snapshot");
  return snapshot != file_info.metadata.end() && snapshot->second.starts_with(reason);
}

}  // namespace opscope::trace

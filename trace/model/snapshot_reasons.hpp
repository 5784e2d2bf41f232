// An automatic snapshot stores why it was taken, as text in its metadata. These are the prefixes of that text, by which
// the findings recognise the snapshot of a hang or of an uncaught exception.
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

// Tells the spans that a hang or a death left open from ordinary work.
#pragma once

#include <optional>

#include "trace/model/snapshot_reasons.hpp"

namespace opscope::analysis {

// A cut span that ends this close to the end of the recording counts as open at the end.
inline constexpr int64_t kEndSlackNs = 1'000'000;

// A running job always has some spans open. They are worth reporting only if the job died, or the watchdog saw it hang.
inline bool hung_or_died(const trace::FileInfo& file_info) {
  return is_snapshot_for(file_info, trace::kHangReason) || (!file_info.complete && !file_info.being_written);
}

// `end_ns` is the result of Trace::end_of().
inline bool is_open_at_end(const trace::Span& span, std::optional<int64_t> end_ns) {
  return span.cut && end_ns && span.end_ns + kEndSlackNs >= *end_ns;
}

}  // namespace opscope::analysis

// Spans that are named by their caller, and may end on any thread, in any order. Any thread may call these.
#pragma once

#include <string_view>

#include "recording/gate.hpp"

namespace opscope::hooks {

// Returns 0 while disabled.
inline recording::Key begin_keyed(recording::Category category, std::string_view name) noexcept {
  recording::Key key = 0;
  recording::gate::with_writer(
      [&](recording::SpanWriter& writer, uint32_t epoch) { key = writer.begin_keyed(category, name, epoch); });
  return key;
}

inline void end_keyed(recording::Key key) noexcept {
  if (!recording::is_keyed(key)) return;
  recording::gate::with_writer([&](recording::SpanWriter& writer, uint32_t epoch) { writer.end_keyed(key, epoch); });
}

}  // namespace opscope::hooks

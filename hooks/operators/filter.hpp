// Which spans are recorded. Change it only while the gate is closed, and ask it only inside gate::with_writer().
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "recording/write/span_writer.hpp"

namespace opscope::hooks {

enum class Level { kScopes, kTop, kAll };

struct Filter {
  Level level = Level::kAll;
  // Shell patterns. A name must match one of `include`, if there are any, and none of `exclude`.
  std::vector<std::string> include;
  std::vector<std::string> exclude;

  bool has_patterns() const { return !include.empty() || !exclude.empty(); }
  bool passes_all() const { return level == Level::kAll && !has_patterns(); }
};

void set_filter(const Filter& filter);

// Null lets everything pass. The gate publishes it.
inline const Filter* live_filter = nullptr;
inline bool has_filter() noexcept { return live_filter != nullptr; }

// `id` may be kInlineName, which costs a match each time.
bool passes_filter(const recording::SpanWriter& writer, recording::Category category, recording::NameId id,
                   std::string_view name) noexcept;

}  // namespace opscope::hooks

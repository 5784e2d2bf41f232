// The filter that decides which spans are recorded, from the `level`, `include` and `exclude` options. Set it only
// while the gate is closed, and query it only inside gate::with_writer().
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

// Null if everything passes. Opening the gate publishes it.
inline const Filter* live_filter = nullptr;
inline bool has_filter() noexcept { return live_filter != nullptr; }

// Whether to record this span. The patterns' result is cached by `id`; with kInlineName they are matched on every call.
bool passes_filter(const recording::SpanWriter& writer, recording::Category category, recording::NameId id,
                   std::string_view name) noexcept;

}  // namespace opscope::hooks

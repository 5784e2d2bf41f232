#include "hooks/operators/filter.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "recording/write/name_table.hpp"

namespace opscope::hooks {
namespace {

enum Verdict : uint8_t { kUnknown, kPasses, kFails };
// The patterns' result for each name id. Every thread would store the same value, so relaxed order is enough.
std::array<std::atomic<uint8_t>, recording::kMaxNames + 1> verdicts{};

bool matches_patterns(std::string_view name) noexcept {
  std::array<char, recording::kMaxNameSize + 1> text;
  text[name.copy(text.data(), recording::kMaxNameSize)] = '\0';
  const auto matches = [&](const std::string& pattern) { return fnmatch(pattern.c_str(), text.data(), 0) == 0; };
  const auto any = [&](const auto& patterns) { return std::any_of(patterns.begin(), patterns.end(), matches); };
  return (live_filter->include.empty() || any(live_filter->include)) && !any(live_filter->exclude);
}

}  // namespace

void set_filter(const Filter& filter) {
  delete std::exchange(live_filter, filter.passes_all() ? nullptr : new Filter(filter));
  if (!filter.has_patterns()) return;
  for (auto& verdict : verdicts) verdict.store(kUnknown, std::memory_order_relaxed);
}

bool passes_filter(const recording::SpanWriter& writer, recording::Category category, recording::NameId id,
                   std::string_view name) noexcept {
  if (!has_filter()) return true;
  if (category == recording::Category::kOperator && live_filter->level != Level::kAll &&
      (live_filter->level == Level::kScopes || writer.is_in_operator(true))) {
    return false;
  }
  if (!live_filter->has_patterns()) return true;
  if (id == recording::kInlineName) return matches_patterns(name);
  std::atomic<uint8_t>& verdict = verdicts[id];
  if (verdict.load(std::memory_order_relaxed) == kUnknown) {
    verdict.store(matches_patterns(name) ? kPasses : kFails, std::memory_order_relaxed);
  }
  return verdict.load(std::memory_order_relaxed) == kPasses;
}

}  // namespace opscope::hooks

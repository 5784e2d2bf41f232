#include "trace/steps/operator_runs.hpp"

#include <algorithm>
#include <span>
#include <utility>

namespace opscope::trace {
namespace {

constexpr size_t kMinRuns = 4;

// For each prefix, returns the length of the longest shorter prefix that it ends with. A prefix's length minus that is
// its shortest period.
std::vector<uint32_t> borders_of(std::span<const uint32_t> tokens) {
  std::vector<uint32_t> borders(tokens.size());
  for (size_t at = 1, length = 0; at < tokens.size(); ++at) {
    while (length > 0 && tokens[at] != tokens[length]) length = borders[length - 1];
    if (tokens[at] == tokens[length]) ++length;
    borders[at] = static_cast<uint32_t>(length);
  }
  return borders;
}

struct Periodic {
  size_t first = 0;
  size_t length = 0;
  size_t period = 0;
};

// Returns the longest periodic stretch that passes through `probe`.
Periodic periodic_through(std::span<const uint32_t> tokens, size_t probe) {
  const std::vector<uint32_t> borders = borders_of(tokens.subspan(probe));
  Periodic best{probe};
  for (size_t length = 2; length <= borders.size(); ++length) {
    const size_t period = length - borders[length - 1];
    if (length >= 2 * period) best = {probe, length, period};
  }
  for (; best.period > 0 && best.first > 0 && tokens[best.first - 1] == tokens[best.first - 1 + best.period];
       --best.first) {
    ++best.length;
  }
  return best;
}

}  // namespace

void OperatorRuns::learn(uint64_t operators) {
  const std::vector<uint32_t> tokens = std::exchange(tokens_, {});
  const auto times = std::exchange(times_, {});
  --tries_left_;
  Periodic best;
  for (const size_t eighths : {1U, 3U, 5U}) {
    if (2 * best.length > tokens.size()) break;
    const Periodic found = periodic_through(tokens, tokens.size() * eighths / 8);
    if (found.length >= kMinRuns * found.period && found.length > best.length) best = found;
  }
  if (best.length == 0 || (best.period == 1 && tokens[best.first] % 2 == 0)) return;
  for (size_t at = 0; at < best.period; ++at) pattern_.push_back(tokens[best.first + at] >> 1);
  borders_ = borders_of(pattern_);
  begins_ns_.resize(pattern_.size());
  for (size_t at = 0; at < tokens.size(); ++at) {
    match(tokens[at] >> 1, {times[at].first, times[at].second, operators - tokens.size() + at});
  }
}

void OperatorRuns::match(uint32_t token, const OuterOperator& call) {
  begins_ns_[next_begin_] = call.begin_ns;
  if (++next_begin_ == begins_ns_.size()) next_begin_ = 0;
  while (matched_ > 0 && token != pattern_[matched_]) matched_ = borders_[matched_ - 1];
  if (token != pattern_[matched_] || ++matched_ < pattern_.size()) return;
  matched_ = 0;
  runs_.push_back({begins_ns_[next_begin_], call.end_ns, call.ordinal + 1 - pattern_.size()});
  if (runs_.size() < kMaxRepeats / 4) return;
  // These are the turns of some small inner loop, and not steps.
  runs_ = {};
  pattern_.clear();
  tries_left_ = 0;
}

std::vector<Repeat> OperatorRuns::finish(uint64_t operators) {
  if (!tokens_.empty()) learn(operators);
  if (runs_.size() < kMinRuns) return {};
  // Most of the operators from the first run on must lie in runs. Otherwise this is a small part of the real step.
  const bool is_most = 2 * runs_.size() * pattern_.size() > operators - runs_.front().operators_before;
  return is_most ? std::move(runs_) : std::vector<Repeat>();
}

}  // namespace opscope::trace

#include "trace/steps/turns.hpp"

#include <algorithm>
#include <set>

namespace opscope::trace {
namespace {

constexpr int kMaxTaskScopeDepth = 64;
constexpr uint64_t kNoNumber = ~uint64_t{0};

// Appends the parts of the claims in which only one step has a claim. Returns whether any part was left out.
bool add_undisputed(uint32_t tid, const std::vector<Turn>& claims, std::vector<Turn>& turns) {
  std::vector<std::tuple<int64_t, bool, uint64_t>> edges;
  for (const Turn& claim : claims) {
    if (claim.end_ns <= claim.begin_ns) continue;
    edges.emplace_back(claim.begin_ns, true, claim.number);
    edges.emplace_back(claim.end_ns, false, claim.number);
  }
  std::ranges::sort(edges);
  std::multiset<uint64_t> open;
  bool is_disputed = false;
  int64_t last_ns = 0;
  for (const auto& [ns, begins, number] : edges) {
    if (!open.empty() && ns > last_ns) {
      const bool is_alone = *open.begin() == *open.rbegin();
      if (is_alone) turns.push_back({tid, last_ns, ns, *open.begin()});
      is_disputed |= !is_alone;
    }
    last_ns = ns;
    if (begins) {
      open.insert(number);
    } else {
      open.erase(open.find(number));
    }
  }
  return is_disputed;
}

}  // namespace

void TurnFinder::finish(const std::vector<Repeat>& calls, Steps& steps) const {
  std::map<uint32_t, std::vector<Turn>> claims;
  std::unordered_map<uint64_t, uint64_t> numbers;  // By key.
  for (uint64_t number = 0; number < calls.size(); ++number) {
    const Repeat& call = calls[number];
    const Turn whole{call.tid, call.begin_ns, call.end_ns, number};
    claims[Turn::kAnyThread].push_back(whole);
    if (call.task_key != 0) {
      numbers[call.task_key] = number;
    } else if (call.tid != Turn::kAnyThread) {
      claims[call.tid].push_back(whole);
    }
  }
  const auto number_of = [&](uint64_t key) {
    for (int depth = 0; key != 0 && depth < kMaxTaskScopeDepth; ++depth) {
      if (const auto call = numbers.find(key); call != numbers.end()) return call->second;
      const auto outer = outer_keys_.find(key);
      key = outer != outer_keys_.end() ? outer->second : 0;
    }
    return kNoNumber;
  };
  for (const auto& [tid, switches] : switches_) {
    for (size_t at = 0; at < switches.size(); ++at) {
      const uint64_t number = number_of(switches[at].second);
      if (number == kNoNumber) continue;
      const int64_t until_ns = at + 1 < switches.size() ? switches[at + 1].first : Window::kNoEnd;
      claims[tid].push_back({tid, switches[at].first, std::min(until_ns, calls[number].end_ns), number});
    }
  }
  for (const auto& [tid, own] : claims) {
    steps.has_unowned_time |= add_undisputed(tid, own, steps.turns) && tid != Turn::kAnyThread;
    // A thread with an empty turn is not taken for one that helps every call.
    if (steps.turns.empty() || steps.turns.back().tid != tid) steps.turns.push_back({tid, 0, 0, kNoNumber});
  }
}

}  // namespace opscope::trace

#include "analysis/summary/backward_work.hpp"

#include <algorithm>
#include <utility>

#include "trace/names/scope_names.hpp"

namespace opscope::analysis {
namespace {

// Handing a backward pass to autograd's thread and back takes about this long, so a shorter scope cannot hold one.
constexpr int64_t kHandOverNs = 50'000;

}  // namespace

void BackwardWork::add_launcher(uint32_t tid, const trace::Span& span, uint64_t device_ns) {
  // Autograd's thread also runs hooks between the nodes.
  const bool is_node = is_node_.get(span.name, [&] { return trace::names_backward_node(span.name.text); });
  if (!is_node && (runs_.empty() || runs_.back().tid != tid || other_work_ns_.contains(tid))) {
    other_work_ns_[tid] += device_ns;
  } else if (!runs_.empty() && runs_.back().tid == tid && span.begin_ns - runs_.back().time.to_ns < kHandOverNs) {
    runs_.back().time.to_ns = span.end_ns;
    runs_.back().value += device_ns;
  } else {
    runs_.push_back({{span.begin_ns, span.end_ns}, tid, device_ns});
  }
}

void BackwardWork::add_scope(uint32_t tid, const trace::Span& span, size_t row) {
  // Autograd's thread is read after the job's, so it is not known yet whether there is one.
  constexpr size_t kMaxScopesWithoutDevice = 100'000;
  if (other_work_ns_.empty() && runs_.empty() && scopes_.size() >= kMaxScopesWithoutDevice) return;
  if (span.end_ns - span.begin_ns >= kHandOverNs) scopes_.push_back({{span.begin_ns, span.end_ns}, tid, row});
}

// The thread that launches most of the other work is taken for the one that calls backward().
void BackwardWork::finish(const std::function<void(size_t, uint64_t)>& give) {
  BackwardWork all = std::exchange(*this, {});
  const auto main = std::ranges::max_element(all.other_work_ns_, {}, [](const auto& entry) { return entry.second; });
  if (main == all.other_work_ns_.end()) return;
  std::erase_if(all.runs_, [&](const Piece& run) { return run.tid == main->first; });
  const auto begin_of = [](const Piece& run) { return run.time.from_ns; };
  std::ranges::sort(all.runs_, {}, begin_of);
  std::vector<uint64_t> before_ns{0};
  for (const Piece& run : all.runs_) before_ns.push_back(before_ns.back() + run.value);
  const auto work_before = [&](int64_t ns) {
    return before_ns[static_cast<size_t>(std::ranges::lower_bound(all.runs_, ns, {}, begin_of) - all.runs_.begin())];
  };
  for (const Piece& scope : all.scopes_) {
    if (scope.tid == main->first) give(scope.value, work_before(scope.time.to_ns) - work_before(scope.time.from_ns));
  }
}

}  // namespace opscope::analysis

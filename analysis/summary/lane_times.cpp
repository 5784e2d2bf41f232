#include "analysis/summary/lane_times.hpp"

#include <algorithm>
#include <utility>

namespace opscope::analysis {

bool is_own_collective_span(const trace::Span& span) {
  return span.details.collective != nullptr && span.name.category == trace::Category::kScope &&
         span.name.text.ends_with(')');
}

void LaneTimes::add_track(const trace::Track& track) {
  if (track.lane > 0 && track.kind == trace::Track::Kind::kThread) threads_[track.tid];
}

bool LaneTimes::add_span(const trace::Track& track, const trace::Span& span, uint32_t depth, size_t row) {
  if (track.kind != trace::Track::Kind::kThread || (depth > 0 && track.lane == 0)) return false;
  if (is_beside_thread(track, span.name)) {
    if (!is_own_collective_span(span)) threads_[track.tid].calls.push_back({{span.begin_ns, span.end_ns}, row});
    return true;
  }
  if (const auto thread = threads_.find(track.tid); thread != threads_.end())
    thread->second.busy.add(span.begin_ns, span.end_ns);
  return false;
}

void LaneTimes::finish(const std::function<void(uint32_t, const Call&, uint64_t)>& give) {
  for (auto& entry : std::exchange(threads_, {})) {
    Thread& thread = entry.second;
    thread.busy.close();
    std::ranges::stable_sort(thread.calls, {},
                             [](const Call& call) { return std::pair(call.time.from_ns, -call.time.to_ns); });
    std::vector<const Call*> open;
    int64_t now_ns = 0;
    const auto advance = [&](int64_t to_ns) {
      for (; !open.empty(); open.pop_back()) {
        const int64_t until_ns = std::min(to_ns, open.back()->time.to_ns);
        if (until_ns > now_ns) {
          const double free_ns = static_cast<double>(until_ns - now_ns) - thread.busy.within_ns(now_ns, until_ns);
          give(entry.first, *open.back(), static_cast<uint64_t>(std::max(free_ns, 0.0)));
          now_ns = until_ns;
        }
        if (until_ns == to_ns) break;
      }
      now_ns = to_ns;
    };
    for (const Call& call : thread.calls) {
      advance(call.time.from_ns);
      open.push_back(&call);
    }
    advance(trace::Window::kNoEnd);
  }
}

}  // namespace opscope::analysis

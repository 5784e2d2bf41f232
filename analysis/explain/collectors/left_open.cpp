#include "analysis/explain/collectors/left_open.hpp"

#include <algorithm>

#include "analysis/left_open.hpp"
#include "analysis/wording.hpp"

namespace opscope::analysis {

void LeftOpenCollector::track(const trace::Track& track) {
  tracks_.resize(std::max<size_t>(tracks_.size(), track.index + 1));
  if (track.kind == trace::Track::Kind::kThread) tracks_[track.index].tid = track.tid;
}

void LeftOpenCollector::end(const SpanEnd& event) {
  if (event.is_open_at_end) return add_open_span(event);
  // A garbage collection is no sign of progress: a job that hangs in a Python loop still collects garbage.
  if (event.traits.activity == Activity::kGarbageCollection) return;
  last_change_ns_ = std::max(last_change_ns_, event.span.end_ns);
  tracks_[event.track.index].last_end_ns = event.span.end_ns;
}

void LeftOpenCollector::add_open_span(const SpanEnd& event) {
  const trace::Span& span = event.span;
  last_change_ns_ = std::max(last_change_ns_, span.begin_ns);
  if (event.ends_activity()) open_activities_.emplace_back(event.activity(), Extent{span.begin_ns, span.end_ns});
}

void LeftOpenCollector::finish() {
  if (!stats_.end_ns || !hung_or_died(stats_.file_info)) {
    for (const auto& [activity, extent] : open_activities_) stats_.calls_of(activity).add(extent.length_ns());
  } else if (stats_.only_totals) {
    leave_out_of_totals();
  } else {
    measure_quiet_threads(*stats_.end_ns);
    leave_out_of_timeline();
  }
}

void LeftOpenCollector::measure_quiet_threads(int64_t end_ns) {
  for (const PerTrack& track : tracks_) {
    if (!track.tid || !track.last_end_ns) continue;
    uint64_t& since_ns = stats_.left_open.since_last_end_ns.try_emplace(*track.tid, UINT64_MAX).first->second;
    since_ns = std::min(since_ns, Extent{std::min(*track.last_end_ns, end_ns), end_ns}.length_ns());
  }
}

void LeftOpenCollector::leave_out_of_timeline() {
  stats_.left_open.quiet_from_ns = last_change_ns_;
  for (const auto& [activity, extent] : open_activities_) {
    // Only waits are left out from their begin. An open operator may contain any amount of ordinary work.
    if (activity == Activity::kCompute || is_on_device(activity)) continue;
    int64_t& from_ns = stats_.left_open.from_ns.try_emplace(activity, extent.begin_ns).first->second;
    from_ns = std::min(from_ns, extent.begin_ns);
    if (activity != Activity::kCompilation) continue;
    std::erase_if(stats_.compilations, [at_ns = extent.begin_ns](auto& one) { return one.begin_ns == at_ns; });
  }
}

// In stats mode, only the findings about data loading and compilation use a span's whole duration, so only those two
// need correcting.
void LeftOpenCollector::leave_out_of_totals() {
  for (const trace::InFlight& span : stats_.file_info.in_flight) {
    const trace::Name name{trace::Category::kScope, span.name};
    const Activity activity = activity_of(name);
    if (activity != Activity::kDataLoading && !is_own_compile_span(name)) continue;
    Calls& calls = stats_.calls_of(activity);
    calls.count -= std::min<uint64_t>(calls.count, 1);
    calls.total_ns -= std::min(calls.total_ns, span.open_ns);
    if (calls.longest_ns <= span.open_ns + kEndSlackNs) calls.longest_ns = 0;
    std::erase_if(stats_.compilations, [&](const Compilation& one) { return one.name == shortened(span.name); });
    stats_.left_open.in_totals_ns = std::max(stats_.left_open.in_totals_ns, span.open_ns);
  }
}

}  // namespace opscope::analysis

#include "analysis/explain/collectors/waits.hpp"

#include <algorithm>

#include "analysis/wording.hpp"

namespace opscope::analysis {
namespace {

// A copy call that takes longer than this has waited for the device.
constexpr int64_t kBlockingCopyNs = 100'000;
constexpr size_t kMaxSlowLaunches = 100'000;

}  // namespace

void WaitCollector::track(const trace::Track& track) {
  last_work_end_ns_.resize(std::max<size_t>(last_work_end_ns_.size(), track.index + 1));
  stats_.tids.resize(last_work_end_ns_.size());
  stats_.tids[track.index] = track.tid;
}

void WaitCollector::begin(const SpanBegin& event) {
  if (event.details.launch != nullptr && is_on_device(event.traits.activity) &&
      !is_on_device(event.parent.state.activity)) {
    log_queueing(event.track, *event.details.launch, event.begin_ns);
  }
  log(event.track, event.begin_ns, event.self.state);
}

void WaitCollector::end(const SpanEnd& event) {
  const trace::Span& span = event.span;
  const Activity activity = event.activity();
  if (event.traits.is_copy_call && span.end_ns - span.begin_ns > kBlockingCopyNs &&
      (activity == Activity::kCopy || activity == Activity::kCompute)) {
    log(event.track, span.begin_ns,
        {Activity::kSync, stats_.labels.number_of(sync_label_text(event.self, span.name, span.details))});
  }
  if ((event.self.last_launch != 0 || event.traits.is_launch_call) && span.end_ns - span.begin_ns > kMaxLaunchNs) {
    note_slow_launch(event);
  }
  log(event.track, span.end_ns, event.parent.state);

  if (event.ends_activity()) {
    // LeftOpenCollector decides whether a span that never ended counts as a call.
    if (!event.is_open_at_end) stats_.calls_of(activity).add(event.duration_ns());
    if (is_on_device(activity)) {
      stats_.device.cover(span.begin_ns, span.end_ns);
      last_work_end_ns_[event.track.index] = span.end_ns;
    }
  }
  if (event.is_thread_work()) stats_.host.cover(span.begin_ns, span.end_ns);
  // A garbage collection extends only the end, because those before the first span belong to the job's imports.
  if (activity == Activity::kGarbageCollection) stats_.host.end_ns = std::max(stats_.host.end_ns, span.end_ns);
}

void WaitCollector::gap(const trace::Track& track, const trace::Gap& gap, const SpanState& span) {
  log(track, gap.begin_ns, {Activity::kLost});
  log(track, gap.end_ns, span.state);
}

void WaitCollector::totals(const trace::Totals& /*totals*/, const NameTraits& traits, const Calls& calls) {
  stats_.calls_of(traits.activity).add(calls);
}

void WaitCollector::log(const trace::Track& track, int64_t ns, TrackState state) {
  stats_.log.set(activity_track(track.index), ns, state);
}

// Work counts as queued on the device, rather than late from the host, if it was launched while the stream was still
// busy, or long before it began. If the launch call itself was slow, the work is launched only when that call returns.
void WaitCollector::log_queueing(const trace::Track& track, const trace::Launch& launch, int64_t begin_ns) {
  int64_t launched_ns = launch.ns;
  if (const auto next = slow_launches_.upper_bound(launch.ns); next != slow_launches_.begin()) {
    launched_ns = std::max(launched_ns, std::prev(next)->second);
  }
  const std::optional<int64_t>& free_ns = last_work_end_ns_[track.index];
  if (launched_ns < begin_ns && ((free_ns && launched_ns <= *free_ns) || begin_ns - launched_ns > kMaxLaunchNs)) {
    log(track, launched_ns, {Activity::kQueued});
  }
}

void WaitCollector::note_slow_launch(const SpanEnd& event) {
  const trace::Span& span = event.span;
  if (span.name.category == trace::Category::kScope) return;
  if (slow_launches_.size() < kMaxSlowLaunches) slow_launches_[span.begin_ns] = span.end_ns;
  if (!event.traits.is_launch_call || event.activity() == Activity::kCompilation) return;
  const std::string call = shortened(span.name.text);
  const std::string place = sync_label_text(event.self, span.name, span.details);
  log(event.track, span.begin_ns,
      {Activity::kSlowLaunch, stats_.labels.number_of(place == call ? call : call + " in " + place)});
}

}  // namespace opscope::analysis

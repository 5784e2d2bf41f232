#include "analysis/explain/collectors/waits.hpp"

#include <algorithm>

namespace opscope::analysis {
namespace {

// A copy call that takes longer than this has waited for the device.
constexpr int64_t kBlockingCopyNs = 100'000;
// Launching device work normally takes less time than this.
constexpr int64_t kMaxLaunchNs = 1'000'000;

}  // namespace

void WaitCollector::track(const trace::Track& track) {
  last_work_end_ns_.resize(std::max<size_t>(last_work_end_ns_.size(), track.index + 1));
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
    log(event.track, span.begin_ns, {Activity::kSync, sync_label(stats_.labels, event.self, span.name, span.details)});
  }
  if (event.self.last_launch != 0 && span.end_ns - span.begin_ns > kMaxLaunchNs) {
    note_slow_launch(event.self.last_launch);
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
// busy, or long before it began. The second rule does not apply if the launch call itself was slow, as the first launch
// of a kernel is.
void WaitCollector::log_queueing(const trace::Track& track, const trace::Launch& launch, int64_t begin_ns) {
  const std::optional<int64_t>& free_ns = last_work_end_ns_[track.index];
  if ((free_ns && launch.ns <= *free_ns) ||
      (begin_ns - launch.ns > kMaxLaunchNs && !slow_launches_.contains(launch.id))) {
    log(track, launch.ns, {Activity::kQueued});
  }
}

void WaitCollector::note_slow_launch(uint64_t id) {
  if (slow_launches_.size() < kMaxNames) slow_launches_.insert(id);
}

}  // namespace opscope::analysis

#include "trace/filters/own_work.hpp"

#include <algorithm>

namespace opscope::trace {

bool OwnWork::is_own(const Track& track, const Name& name, int64_t begin_ns, const Details& details) const {
  const auto is_owned = [&](uint32_t tid, int64_t ns) { return steps_.owner_of(tid, ns) != Steps::kNone; };
  if (track.kind == Track::Kind::kStream) {
    if (details.launch != nullptr) return is_owned(details.launch->tid, details.launch->ns);
    if (!is_device_work(name.category)) return true;
    return steps_.is_unlinked({track.device, track.stream}) && is_owned(Turn::kAnyThread, begin_ns);
  }
  if (!steps_.overlap || track.kind != Track::Kind::kThread || is_owned(track.tid, begin_ns)) return true;
  // The call itself, if it began while another had the thread.
  const auto call = std::ranges::lower_bound(steps_.list, begin_ns, {}, [](auto& step) { return step.host.from_ns; });
  return call != steps_.list.end() && call->host.from_ns == begin_ns && call->tid == track.tid;
}

void OwnWork::track(const Track& track) {
  if (track.index >= passed_.size()) passed_.resize(size_t{track.index} + 1);
  Filter::track(track);
}

void OwnWork::begin(const Track& track, const Name& name, int64_t begin_ns, const Details& details) {
  passed_[track.index].push_back(is_own(track, name, begin_ns, details));
  if (is_passing(track)) Filter::begin(track, name, begin_ns, details);
}

void OwnWork::end(const Track& track, const Span& span) {
  if (is_passing(track)) Filter::end(track, span);
  passed_[track.index].pop_back();
}

void OwnWork::launch(const Track& track, const Launch& launch) {
  if (is_passing(track)) Filter::launch(track, launch);
}

void OwnWork::dependency(const Track& track, const Dependency& dependency) {
  if (is_passing(track)) Filter::dependency(track, dependency);
}

void OwnWork::flow(const Track& track, const Flow& flow) {
  if (is_passing(track)) Filter::flow(track, flow);
}

}  // namespace opscope::trace

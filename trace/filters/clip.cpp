#include "trace/filters/clip.hpp"

#include <algorithm>
#include <utility>

namespace opscope::trace {

Clip::State& Clip::state_of(const Track& track) {
  if (track.index >= states_.size()) states_.resize(track.index + 1);
  return states_[track.index];
}

void Clip::enter_window(const Track& track, State& state) {
  if (!std::exchange(state.announced, true)) {
    next_.track(track);
  }
  for (const auto& [name, details] : state.early) next_.begin(track, *name, window_.from_ns, *details);
  state.early.clear();
}

void Clip::begin(const Track& track, const Name& name, int64_t begin_ns, const Details& details) {
  State& state = state_of(track);
  if (begin_ns >= end_on(track) || window_.from_ns >= window_.to_ns) {
    ++state.late;
  } else if (begin_ns < window_.from_ns) {
    state.early.emplace_back(&name, &details);
  } else {
    enter_window(track, state);
    next_.begin(track, name, begin_ns, details);
  }
}

void Clip::end(const Track& track, const Span& span) {
  State& state = state_of(track);
  if (state.late > 0) {
    --state.late;
  } else if (!state.early.empty() && span.end_ns <= window_.from_ns) {
    state.early.pop_back();
  } else {
    enter_window(track, state);
    const bool cut = span.cut || span.begin_ns < window_.from_ns || span.end_ns > end_on(track);
    ++spans_;
    if (track.kind == Track::Kind::kThread && (tids_.empty() || *tids_.rbegin() != track.tid)) tids_.insert(track.tid);
    cut_ += cut ? 1 : 0;
    next_.end(track, {span.name, std::max(span.begin_ns, window_.from_ns), std::min(span.end_ns, end_on(track)), cut,
                      span.details});
  }
}

bool Clip::reaches(const Track& track, int64_t ns) {
  const bool is_inside = ns >= window_.from_ns && ns < end_on(track);
  if (is_inside) enter_window(track, state_of(track));
  return is_inside;
}

void Clip::launch(const Track& track, const Launch& launch) {
  if (reaches(track, launch.ns)) next_.launch(track, launch);
}

void Clip::dependency(const Track& track, const Dependency& dependency) {
  // A sync that ends just as the window starts has no part in it.
  if (dependency.ns == window_.from_ns && !state_of(track).early.empty()) return;
  if (reaches(track, dependency.ns)) next_.dependency(track, dependency);
}

void Clip::flow(const Track& track, const Flow& flow) {
  if (reaches(track, flow.ns)) next_.flow(track, flow);
}

void Clip::allocation(const Track& track, const Allocation& allocation) {
  if (reaches(track, allocation.ns)) next_.allocation(track, allocation);
}

void Clip::instant(const Track& track, const Name& name, int64_t ns, const Details& details) {
  if (reaches(track, ns)) next_.instant(track, name, ns, details);
}

void Clip::counter(const CounterValue& value) {
  if (window_.holds(value.ns)) next_.counter(value);
}

void Clip::gap(const Track& track, const Gap& gap) {
  const Gap inside{std::max(gap.begin_ns, window_.from_ns), std::min(gap.end_ns, window_.to_ns)};
  if (inside.begin_ns > inside.end_ns) return;
  // The begins of the early spans are still held back, because some of them may end before the window.
  if (!std::exchange(state_of(track).announced, true)) next_.track(track);
  next_.gap(track, inside);
}

void Clip::step(uint64_t number, int64_t begin_ns) {
  if (window_.holds(begin_ns)) next_.step(number, begin_ns);
}

void Clip::recount(FileInfo& file_info) const {
  file_info.spans = spans_;
  file_info.cut = cut_;
  file_info.threads = tids_.size();
}

}  // namespace opscope::trace

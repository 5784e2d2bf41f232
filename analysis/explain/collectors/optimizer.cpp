#include "analysis/explain/collectors/optimizer.hpp"

#include <algorithm>

#include "analysis/wording.hpp"
#include "trace/names/scope_names.hpp"

namespace opscope::analysis {

OptimizerCollector::Role OptimizerCollector::role_of_name(const trace::Name& name) {
  const std::string_view text = name.text;
  if (name.category != trace::Category::kOperator && name.category != trace::Category::kScope) return Role::kNone;
  if (trace::names_optimizer_step(text)) return Role::kStep;
  if (text.starts_with("autograd::engine::evaluate_function")) return Role::kBackward;
  if (text.starts_with("aten::_foreach_") || text.starts_with("aten::_fused_")) return Role::kBatchedOperator;
  return text.starts_with("aten::") ? Role::kOperator : Role::kNone;
}

// Only spans on a thread and outside all operators have a role.
OptimizerCollector::Role OptimizerCollector::role_of(const trace::Track& track, const trace::Name& name,
                                                     const SpanState& parent) {
  if (parent.outermost_operator != nullptr || track.kind != trace::Track::Kind::kThread) return Role::kNone;
  return roles_.get(name, [&] { return role_of_name(name); });
}

void OptimizerCollector::track(const trace::Track& track) {
  tracks_.resize(std::max<size_t>(tracks_.size(), track.index + 1));
}

void OptimizerCollector::begin(const SpanBegin& event) {
  const Role role = role_of(event.track, event.name, event.parent);
  if (role == Role::kNone) return;
  PerTrack& track = tracks_[event.track.index];
  if (role == Role::kStep && track.open_steps++ == 0) track.call = {event.begin_ns};
  if (role >= Role::kOperator) ++track.call.operators;
  if (role == Role::kBatchedOperator) track.call.is_batched = true;
}

void OptimizerCollector::end(const SpanEnd& event) {
  const Role role = role_of(event.track, event.span.name, event.parent);
  if (role == Role::kStep || role == Role::kBackward)
    end_step_or_backward(tracks_[event.track.index], role, event.span);
}

void OptimizerCollector::end_step_or_backward(PerTrack& track, Role role, const trace::Span& span) {
  if (role == Role::kBackward) {
    backward_.add(span.begin_ns, span.end_ns);
    track.call = {span.end_ns};  // The call starts over: the time so far was a closure's forward and backward pass.
    return;
  }
  if (--track.open_steps > 0 || span.cut) return;
  track.call.end_ns = span.end_ns;
  stats_.optimizer.calls.push_back(track.call);
  if (track.call.duration_ns() <= longest_ns_) return;
  longest_ns_ = track.call.duration_ns();
  stats_.optimizer.name = shortened(span.name.text);
}

void OptimizerCollector::launch(const trace::Track& track, const trace::Launch& launch, const SpanState& span) {
  if (span.state.activity == Activity::kCommunication) return;
  tracks_[track.index].call.device_ns += static_cast<uint64_t>(launch.device_ns);
}

// On a device, the backward pass runs on another thread, so a closure's work cannot be told from the optimizer's. A
// call is therefore dropped if a backward pass overlaps more than 1% of it.
void OptimizerCollector::finish() {
  std::vector<OptimizerCall>& calls = stats_.optimizer.calls;
  backward_.close();
  std::erase_if(calls, [&](const OptimizerCall& call) {
    return backward_.within_ns(call.begin_ns, call.end_ns) * 100 > static_cast<double>(call.duration_ns());
  });
  std::sort(calls.begin(), calls.end(), [](auto& a, auto& b) { return a.begin_ns < b.begin_ns; });
  for (const OptimizerCall& call : calls) {
    stats_.log.set(activity_track(tracks_.size()), call.begin_ns, {Activity::kOptimizer});
    stats_.log.set(activity_track(tracks_.size()), call.end_ns, {});
  }
}

}  // namespace opscope::analysis

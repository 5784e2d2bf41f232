#include "analysis/torch_profile/view.hpp"

#include <algorithm>
#include <utility>

#include "trace/names/scope_names.hpp"

namespace opscope::analysis {
namespace {

bool is_paused_at(const std::vector<trace::Window>& pauses, int64_t ns) {
  return std::ranges::any_of(pauses, [&](const trace::Window& pause) { return pause.holds(ns); });
}

}  // namespace

ProfileView::Role ProfileView::role_of(const trace::Name& name) {
  using trace::Category;
  if (name.category >= Category::kDeviceOperator && name.category <= Category::kOverhead) return Role::kDevice;
  if (name.category != Category::kOperator && name.category != Category::kScope) return Role::kHidden;
  // These spans are opscope's own.
  if (name.text.starts_with("torch.compile: ") || name.text.starts_with("cpp_fused") ||
      name.text.starts_with("opscope: "))
    return Role::kHidden;
  const bool is_backends = name.category == Category::kScope && trace::names_host_collective(name.text);
  return is_backends || trace::names_backward_node(name.text) ? Role::kHandedOver : Role::kHost;
}

bool ProfileView::shows(const State& state, const trace::Name& name, int64_t begin_ns, const trace::Details& details) {
  if (begin_ns <= query_.window.from_ns) return false;
  const Role role = roles_.get(name, [&] { return role_of(name); });
  if (role == Role::kDevice)
    return query_.device && !is_paused_at(query_.device_pauses, details.launch ? details.launch->ns : begin_ns);
  if (role == Role::kHidden || !query_.host || is_paused_at(query_.host_pauses, begin_ns)) return false;
  if (details.collective != nullptr && !trace::names_host_collective(name.text)) return false;
  return state.is_followed || state.shown > 0 || role == Role::kHandedOver;
}

const trace::Details& ProfileView::narrowed(State& state, const trace::Details& details) const {
  if (&details == &trace::kNoDetails) return details;
  if (state.details.size() < state.shown) state.details.resize(state.shown);
  trace::Details& kept = state.details[state.shown - 1] = details;
  kept.outputs = {};
  if (!query_.shapes && !query_.flops) kept.inputs = {};
  if (!query_.stacks) kept.stack = nullptr;
  if (!query_.modules) kept.module = kept.module_type = {};
  return kept;
}

bool ProfileView::is_in_shown_span(const trace::Track& track) const {
  const std::vector<bool>& open = states_[track.index].open;
  return !open.empty() && open.back();
}

void ProfileView::announce(const trace::Track& track) {
  if (!std::exchange(states_[track.index].announced, true)) Filter::track(track);
}

void ProfileView::track(const trace::Track& track) {
  if (track.index >= states_.size()) states_.resize(size_t{track.index} + 1);
  states_[track.index].is_followed = query_.tid == 0 || track.tid == query_.tid;
}

void ProfileView::begin(const trace::Track& track, const trace::Name& name, int64_t begin_ns,
                        const trace::Details& details) {
  State& state = states_[track.index];
  state.open.push_back(shows(state, name, begin_ns, details));
  if (!state.open.back()) return;
  announce(track);
  ++state.shown;
  ++spans_;
  Filter::begin(track, name, begin_ns, narrowed(state, details));
}

void ProfileView::end(const trace::Track& track, const trace::Span& span) {
  State& state = states_[track.index];
  if (state.open.back()) {
    Filter::end(track, {span.name, span.begin_ns, span.end_ns, span.cut, narrowed(state, span.details)});
    --state.shown;
  }
  state.open.pop_back();
}

void ProfileView::launch(const trace::Track& track, const trace::Launch& launch) {
  if (query_.device && states_[track.index].shown > 0 && !is_paused_at(query_.device_pauses, launch.ns))
    Filter::launch(track, launch);
}

void ProfileView::dependency(const trace::Track& track, const trace::Dependency& dependency) {
  if (is_in_shown_span(track)) Filter::dependency(track, dependency);
}

void ProfileView::flow(const trace::Track& track, const trace::Flow& flow) {
  if (is_in_shown_span(track)) Filter::flow(track, flow);
}

void ProfileView::allocation(const trace::Track& track, const trace::Allocation& allocation) {
  const State& state = states_[track.index];
  if (!query_.memory || (!state.is_followed && state.shown == 0)) return;
  announce(track);
  Filter::allocation(track, allocation);
}

void ProfileView::instant(const trace::Track& track, const trace::Name& name, int64_t ns,
                          const trace::Details& details) {
  if (is_in_shown_span(track)) Filter::instant(track, name, ns, details);
}

void ProfileView::gap(const trace::Track& track, const trace::Gap& gap) {
  announce(track);
  Filter::gap(track, gap);
}

}  // namespace opscope::analysis

#include "trace/steps/step_finder.hpp"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <utility>

#include "trace/names/foreign_names.hpp"
#include "trace/names/scope_names.hpp"

namespace opscope::trace {
namespace {

constexpr size_t kMaxTokens = 10'000;
// A scope that lies deeper is not taken for the step. Those around it may be calls that the job makes only once.
constexpr size_t kMaxStepDepth = 4;

}  // namespace

StepFinder::Traits StepFinder::compute_traits(const Name& name) {
  const std::string& text = name.text;
  Traits traits;
  traits.is_step_span = names_step_span(text);
  traits.shows_training = names_backward_node(text) || names_optimizer_step(text);
  traits.is_unit = !query_.unit.empty() && (text == query_.unit || fnmatch(query_.unit.c_str(), text.c_str(), 0) == 0);
  if (name.category == Category::kOperator) {
    const bool is_known = tokens_.size() < kMaxTokens || tokens_.contains(text);
    traits.token = tokens_.try_emplace(is_known ? text : "", tokens_.size()).first->second;
    traits.role = LanguageModelCalls::role_of(text);
    traits.is_whole_model = text.starts_with("Torch-Compiled Region");
  }
  traits.may_be_step = query_.unit.empty() && name.category == Category::kScope && !traits.is_step_span &&
                       !names_compilation(text) && !names_host_collective(text) && !names_fsdp_hook(text);
  return traits;
}

void StepFinder::track(const Track& track) {
  if (track.index >= lanes_.size()) lanes_.resize(size_t{track.index} + 1);
  if (track.kind == Track::Kind::kThread) lanes_[track.index].thread = &threads_[track.tid];
  Filter::track(track);
}

[[gnu::flatten]] void StepFinder::begin(const Track& track, const Name& name, int64_t begin_ns,
                                        const Details& details) {
  Lane& lane = lanes_[track.index];
  if (lane.thread == nullptr) {
    lane.open_work += is_device_work(name.category) ? 1 : 0;
  } else {
    if (name.category != Category::kOperator || !query_.unit.empty()) begin_scope(lane, name, details);
    // Older versions of torch.profiler file the span around a step under operators.
    if (name.category == Category::kOperator && (lane.open_work > 0 || !traits_of(name).is_step_span)) ++lane.open_work;
  }
  Filter::begin(track, name, begin_ns, details);
}

[[gnu::flatten]] void StepFinder::end(const Track& track, const Span& span) {
  Lane& lane = lanes_[track.index];
  const Category category = span.name.category;
  if (lane.thread == nullptr) {
    if (is_device_work(category) && --lane.open_work == 0) end_device_work(track, span);
  } else {
    const bool is_operator = category == Category::kOperator && lane.open_work > 0;
    if (is_operator && --lane.open_work == 0 && track.lane == 0) end_outer_operator(*lane.thread, span);
    if (!is_operator || !query_.unit.empty()) end_scope(lane, track, span);
  }
  Filter::end(track, span);
}

void StepFinder::begin_scope(Lane& lane, const Name& name, const Details& details) {
  if (details.task_key != 0) host_.turns.add_scope(details.task_key, details.outer_task_key);
  const Traits traits = traits_of(name);
  if (!traits.is_unit && !traits.may_be_step) return;
  if (lane.scopes.empty() && lane.open_work == 0) lane.thread->language_model.note_scope();
  lane.scopes.emplace_back(&name, lane.thread->operators);
}

void StepFinder::end_scope(Lane& lane, const Track& track, const Span& span) {
  const Traits traits = traits_of(span.name);
  if (span.name.category == Category::kGarbageCollection) return;
  host_.extent.cover(span.begin_ns, span.end_ns);
  host_.is_training |= traits.shows_training;
  if (traits.is_step_span && !span.cut) host_.step_span_ends_ns[span.begin_ns] = span.end_ns;
  if (!traits.is_unit && !traits.may_be_step) return;
  const uint64_t operators_before = lane.scopes.back().second;
  lane.scopes.pop_back();
  if (span.cut) return;
  if (traits.is_unit) {
    if (lane.scopes.empty()) scopes_.add(query_.unit, track, span, operators_before);
    return;
  }
  const bool is_outer = lane.open_work == 0 && lane.scopes.size() < kMaxStepDepth &&
                        std::ranges::none_of(lane.scopes, [&](auto& open) { return open.first == &span.name; });
  if (names_engine_step(span.name.text)) {
    const auto is_engine_step = [](const auto& open) { return names_engine_step(open.first->text); };
    if (std::ranges::none_of(lane.scopes, is_engine_step)) scopes_.add(kEngineStep, track, span, operators_before);
  } else if (is_outer && span.details.collective == nullptr) {
    scopes_.add(names_route(span.name.text) ? kAnyRoute : span.name.text, track, span, operators_before);
  }
}

void StepFinder::end_outer_operator(Thread& thread, const Span& span) {
  const Traits traits = traits_of(span.name);
  const OuterOperator call{span.begin_ns, span.end_ns, thread.operators++};
  host_.extent.cover(span.begin_ns, span.end_ns);
  host_.is_training |= traits.shows_training;
  if (span.cut) return;
  thread.language_model.add(traits.role, call, span.details);
  if (!query_.searches) return;
  thread.runs.add(traits.token, traits.is_whole_model, call);
  if (!span.details.module.empty() && !span.details.backward) thread.modules.add(span.details.module, call);
}

void StepFinder::end_device_work(const Track& track, const Span& span) { device_.add(track, span, chosen()); }

void StepFinder::dependency(const Track& track, const Dependency& dependency) {
  if (const auto* works_for = std::get_if<WorksFor>(&dependency.what)) {
    host_.turns.add_switch(track.tid, dependency.ns, works_for->task_key);
  }
  Filter::dependency(track, dependency);
}

Steps& StepFinder::chosen() {
  if (steps_) return *steps_;
  for (auto& [tid, thread] : threads_) {
    if (thread.operators == 0) continue;
    host_.operators += thread.operators;
    HostRepeats::Thread& own = host_.threads[tid];
    own.operators = thread.operators;
    const bool is_few_calls = thread.language_model.are_few(thread.operators) || thread.modules.are_few();
    const size_t generations = host_.generations.size();
    own.model = thread.language_model.finish(host_.is_training, host_.generations);
    if (Repeats modules = thread.modules.finish(); !modules.calls.empty() && generations == host_.generations.size()) {
      own.model = std::move(modules);
    }
    // If a model was called only once or twice, what repeats is its layers.
    if (!is_few_calls) own.runs.calls = thread.runs.finish(thread.operators);
    if (own.runs.calls.empty()) continue;
    const auto is_first = [token = thread.runs.first_token()](const auto& entry) { return entry.second == token; };
    own.runs.name = std::ranges::find_if(tokens_, is_first)->first;
  }
  host_.scopes = scopes_.finish();
  return steps_.emplace(choose_steps(query_, std::exchange(host_, {})));
}

Steps StepFinder::finish() {
  Steps& steps = chosen();
  device_.finish(steps);
  finish_steps(query_, steps);
  return std::move(steps);
}

}  // namespace opscope::trace

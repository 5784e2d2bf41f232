#include "analysis/explain/activity_stack.hpp"

#include "analysis/wording.hpp"
#include "trace/names/scope_names.hpp"

namespace opscope::analysis {

uint16_t Labels::number_of(const std::string& text) {
  if (const auto found = numbers_.find(text); found != numbers_.end()) return found->second;
  if (texts_.size() >= kMaxNames) {
    ++left_out_;
    return 0;
  }
  texts_.push_back(text);
  return numbers_[text] = static_cast<uint16_t>(texts_.size() - 1);
}

[[gnu::noinline]] std::string sync_label_text(const SpanState& span, const trace::Name& name,
                                              const trace::Details& details) {
  const std::string site = site_of(details);
  const bool names_itself = span.outermost_operator == nullptr || name.category == trace::Category::kOperator;
  return shortened(names_itself ? name.text : span.outermost_operator->text) + (site.empty() ? "" : " (" + site + ")");
}

bool ActivityStack::begin(const trace::Track& track, const trace::Name& name, const NameTraits& traits,
                          const trace::Details& details) {
  const SpanState parent = spans_.top(track).data;
  SpanState& span = spans_.begin(track, {parent.state, parent.outermost_operator}).data;
  Activity own = traits.activity;
  if (details.collective != nullptr && own != Activity::kNothing) {
    own = is_on_device(own) ? Activity::kDeviceCommunication : Activity::kCommunication;
  }
  if (!is_on_device(own) && own != Activity::kGarbageCollection && track.kind != trace::Track::Kind::kThread) {
    return false;
  }
  span.state.activity = nested_activity(parent.state.activity, own);
  // FSDP waits for its collectives inside autograd's nodes, and that wait is not compute.
  if (traits.is_fsdp_hook && span.state.activity == Activity::kCompute) span.state.activity = Activity::kNothing;
  if (span.outermost_operator == nullptr && name.category == trace::Category::kOperator) {
    span.outermost_operator = &name;
  }
  if (span.state.activity != parent.state.activity && own == Activity::kSync) {
    span.state.label = labels_.number_of(sync_label_text(span, name, details));
  } else if (traits.label != 0) {
    span.state.label = traits.label;
  }
  return true;
}

const NameTraits& ActivityStack::compute_traits(const trace::Name& name) {
  const bool has_index = name.index != trace::Name::kNoIndex;
  if (has_index && name.index >= traits_.size()) traits_.resize(size_t{name.index} + 1);
  std::optional<NameTraits>& traits = has_index ? traits_[name.index] : unindexed_traits_;
  const bool is_place = name.category == trace::Category::kScope && !is_step_span(name);
  return traits.emplace(
      NameTraits{activity_of(name), is_place ? labels_.number_of(shortened(name.text)) : uint16_t{0},
                 is_step_span(name), is_copy_call(name), is_frame_compilation(name), compilations_before(name),
                 role_of(name), name.text == "aten::isnan" || name.text == "aten::_is_any_true", is_launch_call(name),
                 trace::names_backward_node(name.text), trace::names_fsdp_hook(name.text)});
}

}  // namespace opscope::analysis

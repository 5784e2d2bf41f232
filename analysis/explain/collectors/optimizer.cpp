#include "analysis/explain/collectors/optimizer.hpp"

#include <algorithm>

#include "analysis/wording.hpp"

namespace opscope::analysis {

OptimizerCollector::Role OptimizerCollector::role_of(const trace::Name& name) {
  const std::string_view text = name.text;
  if (name.category != trace::Category::kOperator && name.category != trace::Category::kScope) return Role::kNone;
  if (text.starts_with("Optimizer.step#")) return Role::kStep;
  if (text.starts_with("autograd::engine::evaluate_function")) return Role::kBackward;
  if (text.starts_with("aten::_foreach_") || text.starts_with("aten::_fused_")) return Role::kBatchedOperator;
  return text.starts_with("aten::") ? Role::kOperator : Role::kNone;
}

void OptimizerCollector::begin(const trace::Track& track, Role role, int64_t begin_ns) {
  Walk& walk = walks_[track.index];
  if (role == Role::kStep && walk.depth++ == 0) walk.call = {begin_ns};
  if (role >= Role::kOperator) ++walk.call.operators;
  if (role == Role::kBatchedOperator) walk.call.is_batched = true;
}

void OptimizerCollector::end(const trace::Track& track, Role role, const trace::Span& span) {
  Walk& walk = walks_[track.index];
  if (role == Role::kBackward) {
    backward_.add(span.begin_ns, span.end_ns);
    walk.call = {span.end_ns};  // What came before was a closure's forward and backward pass.
  }
  if (role != Role::kStep || --walk.depth > 0 || span.cut) return;
  walk.call.end_ns = span.end_ns;
  found_.calls.push_back(walk.call);
  if (walk.call.duration_ns() <= longest_ns_) return;
  longest_ns_ = walk.call.duration_ns();
  found_.name = shortened(span.name.text);
}

void OptimizerCollector::launch(const trace::Track& track, const trace::Launch& launch) {
  walks_[track.index].call.device_ns += static_cast<uint64_t>(launch.device_ns);
}

// A device's backward pass runs on another thread, and then a closure's work cannot be told from the optimizer's.
OptimizerCalls OptimizerCollector::finish() {
  backward_.close();
  std::erase_if(found_.calls, [&](const OptimizerCall& call) {
    return backward_.within_ns(call.begin_ns, call.end_ns) * 100 > static_cast<double>(call.duration_ns());
  });
  std::sort(found_.calls.begin(), found_.calls.end(), [](auto& a, auto& b) { return a.begin_ns < b.begin_ns; });
  return std::move(found_);
}

}  // namespace opscope::analysis

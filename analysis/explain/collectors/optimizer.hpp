// Finds the calls of an optimizer's step(), with the operators that each one ran and the device work that it launched.
#pragma once

#include <vector>

#include "analysis/explain/collectors/collector.hpp"
#include "base/interval_set.hpp"
#include "trace/model/name_cache.hpp"

namespace opscope::analysis {

class OptimizerCollector : public Collector {
 public:
  using Collector::Collector;

  void track(const trace::Track& track);
  void begin(const SpanBegin& event);
  void end(const SpanEnd& event);
  void launch(const trace::Track& track, const trace::Launch& launch, const SpanState& span);
  void finish();

 private:
  enum class Role : uint8_t { kNone, kStep, kBackward, kOperator, kBatchedOperator };

  struct PerTrack {
    size_t open_steps = 0;  // One optimizer may wrap another.
    OptimizerCall call;
  };

  [[gnu::noinline]] static Role role_of_name(const trace::Name& name);
  Role role_of(const trace::Track& track, const trace::Name& name, const SpanState& parent);
  [[gnu::noinline]] void end_step_or_backward(PerTrack& track, Role role, const trace::Span& span);

  std::vector<PerTrack> tracks_;
  trace::NameCache<Role> roles_;
  uint64_t longest_ns_ = 0;
  IntervalSet backward_;  // When any thread was in the backward pass.
};

}  // namespace opscope::analysis

// Picks the calls of an optimizer's step() out of a process's spans. Use it from one thread.
#pragma once

#include <string>
#include <vector>

#include "base/interval_set.hpp"
#include "trace/model/events.hpp"

namespace opscope::analysis {

struct OptimizerCall {
  int64_t begin_ns = 0;  // After its closure, if it has one.
  int64_t end_ns = 0;
  uint64_t device_ns = 0;   // Of the work that it launched.
  uint32_t operators = 0;   // ATen's outermost ones.
  bool is_batched = false;  // It has a foreach or a fused one.

  uint64_t duration_ns() const { return static_cast<uint64_t>(end_ns - begin_ns); }
};

struct OptimizerCalls {
  std::string name;                  // The scope of the longest.
  std::vector<OptimizerCall> calls;  // In time order, and only whole ones.
};

class OptimizerCollector {
 public:
  enum class Role : uint8_t { kNone, kStep, kBackward, kOperator, kBatchedOperator };
  static Role role_of(const trace::Name& name);

  void add_tracks(size_t count) { walks_.resize(count); }
  // These two take only the spans that lie in no operator.
  void begin(const trace::Track& track, Role role, int64_t begin_ns);
  void end(const trace::Track& track, Role role, const trace::Span& span);
  void launch(const trace::Track& track, const trace::Launch& launch);
  OptimizerCalls finish();

 private:
  struct Walk {
    size_t depth = 0;  // One optimizer may wrap another.
    OptimizerCall call;
  };

  std::vector<Walk> walks_;
  OptimizerCalls found_;
  uint64_t longest_ns_ = 0;
  IntervalSet backward_;
};

}  // namespace opscope::analysis

// Finds a run of operators that one thread repeats.
//
// It keeps the thread's outermost operators until it has kWindow of them, and looks for the period that repeats exactly
// over the longest stretch. From then on it only matches that run against the operators as they arrive.
#pragma once

#include <vector>

#include "trace/steps/repeats.hpp"

namespace opscope::trace {

class OperatorRuns {
 public:
  // `token` stands for the operator's name. `is_whole_model` says that one such call may be a step by itself.
  void add(uint32_t token, bool is_whole_model, const OuterOperator& call) {
    if (!pattern_.empty()) return match(token, call);
    if (tries_left_ == 0) return;
    tokens_.push_back(token << 1 | (is_whole_model ? 1 : 0));
    times_.emplace_back(call.begin_ns, call.end_ns);
    if (tokens_.size() == kWindow) learn(call.ordinal + 1);
  }

  // `operators` is the number of calls of add().
  std::vector<Repeat> finish(uint64_t operators);
  uint32_t first_token() const { return pattern_.front(); }

 private:
  static constexpr size_t kWindow = 1 << 17;

  [[gnu::noinline]] void learn(uint64_t operators);
  void match(uint32_t token, const OuterOperator& call);

  std::vector<uint32_t> tokens_;
  std::vector<std::pair<int64_t, int64_t>> times_;
  int tries_left_ = 4;

  std::vector<uint32_t> pattern_;
  std::vector<uint32_t> borders_;   // For each prefix of the pattern, the longest prefix that it ends with.
  std::vector<int64_t> begins_ns_;  // A ring with the begins of the latest operators.
  size_t next_begin_ = 0;
  size_t matched_ = 0;
  std::vector<Repeat> runs_;
};

}  // namespace opscope::trace

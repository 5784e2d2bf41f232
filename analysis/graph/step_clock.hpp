// Finds when each step of one process begins and ends in a replay, and has the critical paths of the steps added up.
#pragma once

#include <vector>

#include "analysis/graph/path_log.hpp"
#include "analysis/graph/timeline.hpp"

namespace opscope::analysis {

class StepClock {
 public:
  // `log` may be null. With `walks`, the path is that of this process's steps.
  StepClock(const Timeline& timeline, size_t process, PathLog* log, bool walks);

  void begin_on_host(size_t step, const Moment& at);
  void end_on_host(size_t step, const Moment& at);
  // If the steps take turns on a thread, a step changes only by as much as its own turns and awaits do.
  void add_turn(size_t step, const Moment& begin, const Moment& end);
  void shorten_awaits(size_t step, double ns) { states_[step].change_ns -= ns; }
  // A step ends only when the work that it launched has ended too. `step` may be Steps::kNone.
  void launch(size_t step);
  void end_work(size_t step, const Moment& end, bool precedes_steps);

  bool is_steady(size_t step) const { return step - first_steady_ < steady_count_; }
  // Returns the mean length of the steady steps.
  double finish();

 private:
  struct State {
    Moment begin;
    Moment end;
    uint64_t first_node = 0;
    double change_ns = 0;  // These three are for steps that take turns.
    double turns_ns = 0;
    int64_t last_turn_end_ns = 0;
    uint32_t unfinished = 1;  // The host's part, and each piece of work.
  };

  void settle();
  void walk(size_t count);

  const trace::Steps& steps_;
  bool take_turns_;
  size_t process_;
  PathLog* log_;
  bool walks_;
  size_t first_steady_;
  size_t steady_count_;
  std::vector<State> states_;
  size_t settled_ = 0;
  Moment last_end_;
  double total_ns_ = 0;
  std::vector<PathLog::Stretch> unwalked_;
};

}  // namespace opscope::analysis

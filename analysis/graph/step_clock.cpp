#include "analysis/graph/step_clock.hpp"

namespace opscope::analysis {
namespace {

// In a loop, the last work of a step may hold up nothing, because the next step waits for something else, such as its
// batch. So the path is followed from the end of a step that lies at least this many steps later.
constexpr size_t kStepsAhead = 2;

}  // namespace

StepClock::StepClock(const Timeline& timeline, size_t process, PathLog* log, bool walks)
    : steps_(timeline.steps),
      take_turns_(timeline.steps_take_turns),
      process_(process),
      log_(log),
      walks_(walks && log != nullptr),
      first_steady_(static_cast<size_t>(steps_.steady().data() - steps_.list.data())),
      steady_count_(steps_.steady().size()),
      states_(steps_.list.size()) {}

void StepClock::begin_on_host(size_t step, const Moment& at) {
  states_[step].begin = at;
  if (log_ != nullptr) states_[step].first_node = log_->next_index(process_);
}

void StepClock::end_on_host(size_t step, const Moment& at) { end_work(step, at, false); }

// Of several threads that work for a step at once, only the first to end counts.
void StepClock::add_turn(size_t step, const Moment& begin, const Moment& end) {
  State& state = states_[step];
  if (begin.measured_ns < state.last_turn_end_ns) return;
  state.last_turn_end_ns = end.measured_ns;
  state.change_ns += end.shift_ns() - begin.shift_ns();
  state.turns_ns += end.replayed_ns - begin.replayed_ns;
  const PathLog::Stretch stretch{begin.replayed_ns, end.replayed_ns};
  if (walks_ && is_steady(step)) log_->walk(end, {&stretch, 1});
}

void StepClock::launch(size_t step) {
  if (step != trace::Steps::kNone) ++states_[step].unfinished;
}

void StepClock::end_work(size_t step, const Moment& end, bool precedes_steps) {
  if (precedes_steps && settled_ == 0) last_end_ = later(last_end_, end);
  if (step == trace::Steps::kNone) return;
  states_[step].end = later(states_[step].end, end);
  --states_[step].unfinished;
  while (settled_ < states_.size() && states_[settled_].unfinished == 0) settle();
}

// The step's measured length has the rules of docs/steps.md behind it, so only the shifts of its edges are added.
void StepClock::settle() {
  const size_t index = settled_++;
  const State& step = states_[index];
  const Moment begin = steps_.overlap ? step.begin : later(step.begin, last_end_);
  last_end_ = steps_.overlap ? step.end : later(step.end, last_end_);
  if (is_steady(index) && take_turns_) {
    const double length_ns = std::max(static_cast<double>(steps_.list[index].duration_ns()) + step.change_ns, 0.0);
    total_ns_ += length_ns;
    if (walks_) log_->add_awaiting(process_, length_ns - step.turns_ns);
  } else if (is_steady(index)) {
    const trace::Step& measured = steps_.list[index];
    total_ns_ += static_cast<double>(measured.duration_ns()) + last_end_.shift_ns() - begin.shift_ns();
    if (walks_) {
      unwalked_.push_back({static_cast<double>(measured.begin_ns) + begin.shift_ns(),
                           static_cast<double>(measured.end_ns) + last_end_.shift_ns()});
    }
  }
  if (steps_.are_calls || index + 1 == first_steady_ + steady_count_) walk(unwalked_.size());
  if (unwalked_.size() == 2 * kStepsAhead) walk(kStepsAhead);
  constexpr size_t kStepsKept = 2 * kStepsAhead + 1;
  if (log_ != nullptr && settled_ >= kStepsKept)
    log_->forget_before(process_, states_[settled_ - kStepsKept].first_node);
}

void StepClock::walk(size_t count) {
  if (count == 0) return;
  log_->walk(last_end_, std::span(unwalked_).first(count));
  unwalked_.erase(unwalked_.begin(), unwalked_.begin() + static_cast<ptrdiff_t>(count));
}

double StepClock::finish() {
  while (settled_ < states_.size()) settle();
  return std::max(total_ns_, 0.0) / static_cast<double>(steady_count_);
}

}  // namespace opscope::analysis

// What a run is to record, and when: as asked for, or as a child takes it over. Use each from one thread at a time.
#pragma once

#include <optional>

#include "plugin/options/options.hpp"
#include "plugin/session/parent_session.hpp"
#include "plugin/triggers/steps.hpp"

namespace opscope::plugin {

struct Plan {
  explicit Plan(const Options& given) : options(given), steps(given.steps, given.slow_step), wanted(!given.paused) {}

  Options options;
  StepCounter steps;
  bool wanted;  // The user's switch. Operators are recorded while it is on and the step is in its window.
  std::optional<ParentSession> parent;
  bool follows_parent = false;  // Nobody asked for this run. It ends with the parent's, or gives way to a start.
  bool from_environment = false;
  uint64_t index = 0;
  // Set if this goes on with a run that gave way to the program's own profile.
  std::optional<recording::Allowance> resumed;

  // A child takes over each change of its parent's switch, and until it marks a step itself, its parent's steps.
  void follow(uint64_t state);
  bool is_in_window() const;
  bool should_record() const { return wanted && is_in_window(); }

  std::optional<uint64_t> parent_state;
  bool has_own_steps = false;
};

// Nothing unless a variable or a profiled parent asks this process to record.
std::optional<Plan> plan_from_environment();

// For the child of a process that runs `plan`.
Plan plan_for_fork(Plan plan, ParentSession parent);

}  // namespace opscope::plugin

// What a run records and when. A plan comes from the user's options, or a child process inherits it from its parent.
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
  // Whether the user has enabled the profiler. Operators are recorded only if the step is also in the `steps` window.
  bool wanted;
  std::optional<ParentSession> parent;
  // True if the run exists only because the parent process records. It ends with the parent's run, and an explicit
  // start replaces it.
  bool follows_parent = false;
  bool from_environment = false;
  // The run exists only for a torch.profiler profile of the job, so child processes do not record.
  bool is_private = false;
  uint64_t index = 0;
  // Set if this plan continues a run that was suspended for the program's own profile.
  std::optional<recording::Allowance> resumed;

  // Applies the parent's StateFlags. A child copies each enable and disable of its parent. It also follows the parent's
  // `steps` window, until it marks a step itself.
  void follow(uint64_t state);
  bool is_in_window() const;
  bool should_record() const { return wanted && is_in_window(); }

  std::optional<uint64_t> parent_state;
  bool has_own_steps = false;
};

// Returns nullopt unless OPSCOPE_OUTPUT or a profiled parent asks this process to record.
std::optional<Plan> plan_from_environment();

// Returns the plan for a forked child of a process that is running `plan`.
Plan plan_for_fork(Plan plan, ParentSession parent);

}  // namespace opscope::plugin

#include "plugin/session/plan.hpp"

#include "base/environment.hpp"
#include "plugin/options/output_path.hpp"
#include "plugin/options/rank.hpp"
#include "recording/format/layout.hpp"

namespace opscope::plugin {

void Plan::follow(uint64_t state) {
  if (!parent_state || ((*parent_state ^ state) & recording::kSwitchedOff) != 0)
    wanted = (state & recording::kSwitchedOff) == 0;
  parent_state = state;
}

bool Plan::is_in_window() const {
  return parent_state && !has_own_steps ? (*parent_state & recording::kOutsideSteps) == 0 : steps.is_in_window();
}

std::optional<Plan> plan_from_environment() {
  const auto parent = ParentSession::from_environment();
  const std::string output = environment_variable(kOutputVariable);
  const bool asked = !output.empty();
  if ((!asked && !parent) || is_launcher()) return std::nullopt;
  Plan plan(asked ? options_from_environment() : parent->options);
  plan.follows_parent = !asked;
  plan.from_environment = true;
  if (parent && (!asked || absolute_output(output) == parent->options.output)) plan.parent = parent;
  return plan;
}

Plan plan_for_fork(Plan plan, ParentSession parent) {
  plan.parent = std::move(parent);
  plan.follows_parent = true;
  plan.options.tracers.forked = true;
  plan.has_own_steps = false;
  plan.parent_state.reset();
  return plan;
}

}  // namespace opscope::plugin

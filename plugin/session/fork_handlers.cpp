#include "plugin/session/fork_handlers.hpp"

#include "plugin/session/life_cycle.hpp"
#include "plugin/session/profiler_state.hpp"
#include "recording/write/gate.hpp"

namespace opscope::plugin {

void before_fork() {
  Profiler& live = profiler();
  live.life_cycle_mutex.lock();
  live.state_mutex.lock();
  // The child's plan is made before the fork, because the child has no live file to read the details from.
  if (live.session) live.pending = plan_for_fork(live.session->plan(), live.session->parent_session());
  recording::gate::before_fork();
}

void after_fork_in_parent() {
  recording::gate::after_fork_in_parent();
  if (profiler().session) profiler().pending.reset();
  profiler().state_mutex.unlock();
  profiler().life_cycle_mutex.unlock();
}

void after_fork_in_child() {
  recording::gate::after_fork_in_child();
  profiler().displaced.reset();
  if (Session* parents = profiler().session.release()) parents->close_in_child();
  if (profiler().pending) profiler().pending->options.tracers.forked = true;  // Even if the parent's run was pending.
  set_pending(std::move(profiler().pending));
  profiler().state_mutex.unlock();
  profiler().life_cycle_mutex.unlock();
}

}  // namespace opscope::plugin

// The profiler's pthread_atfork handlers. They hold its locks across the fork, so that the child inherits a consistent
// state. The child then abandons its parent's session, and gets a pending run with a recording of its own.
#pragma once

namespace opscope::plugin {

void before_fork();
void after_fork_in_parent();
void after_fork_in_child();

}  // namespace opscope::plugin

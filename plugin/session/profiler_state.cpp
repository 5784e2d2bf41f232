#include "plugin/session/profiler_state.hpp"

#include <pthread.h>

#include <cstdlib>

#include "plugin/session/fork_handlers.hpp"
#include "plugin/session/process_exit.hpp"

namespace opscope::plugin {
namespace {

thread_local int locks_held = 0;

}  // namespace

Profiler& profiler() {
  static auto* const profiler = [] {
    auto* made = new Profiler;  // Never destroyed: other threads may call in during exit.
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    on_exit([](int status, void*) { note_exit(status); }, nullptr);  // Exit handlers run in reverse order.
    std::atexit(stop_at_exit);
    return made;
  }();
  return *profiler;
}

Lock::Lock(std::mutex Profiler::*which) : mutex_(profiler().*which) {
  ++locks_held;
  mutex_.lock();
}

Lock::~Lock() {
  mutex_.unlock();
  --locks_held;
}

bool Lock::is_held_by_this_thread() { return locks_held > 0; }

}  // namespace opscope::plugin

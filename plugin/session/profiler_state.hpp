// The state of the process's one profiler, and the two locks that guard it. Only plugin/session/ uses this header.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/failure.hpp"
#include "plugin/control/client.hpp"
#include "plugin/session/session.hpp"

namespace opscope::plugin {

struct Profiler {
  // Held throughout a start or a stop, which can wait for the disk. Take it before `state_mutex`.
  std::mutex life_cycle_mutex;
  uint64_t starts = 0;
  // A run that the environment started, and that is suspended while the program records a profile of its own.
  std::optional<Plan> displaced;

  // Guards the members below. It is never held across I/O, so a step, an enable or a disable never waits for the disk.
  std::mutex state_mutex;
  std::unique_ptr<Session> session;
  std::optional<Plan> pending;  // A child process's run, which starts when the child first has something to record.
  std::string latest_path;      // The path of the running recording, or else of the last one.
};

// The first call also registers the handlers for fork and exit.
Profiler& profiler();

// Holds one of the profiler's mutexes until the end of the block.
class Lock {
 public:
  explicit Lock(std::mutex Profiler::*which);
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock();

  // Whether the calling thread holds a Lock, or is waiting for one.
  static bool is_held_by_this_thread();

 private:
  std::mutex& mutex_;
};

// Calls use(Session&) with `state_mutex` held. If there is no session, it throws an error that names `purpose`, such as
// "enable", or does nothing if `purpose` is null.
template <typename Use>
void with_session(const char* purpose, Use use) {
  const Lock lock(&Profiler::state_mutex);
  if (profiler().session) {
    use(*profiler().session);
  } else if (purpose != nullptr) {
    throw Failure("{}, so there is none to {}; start one first", kNoProfiler, purpose);
  }
}

}  // namespace opscope::plugin

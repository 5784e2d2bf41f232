// The background thread that detects hangs, takes the snapshots for hangs and slow calls, and in a child process polls
// the parent's state. Any thread may call it.
#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include "plugin/session/parent_session.hpp"
#include "plugin/triggers/requests.hpp"
#include "plugin/triggers/snapshots.hpp"

namespace opscope::plugin {

class Watchdog {
 public:
  // Called ten times a second with the parent's StateFlags, or once a second with nullopt if they cannot be read.
  using Follow = std::function<void(std::optional<uint64_t> state)>;

  // A `hang_ns` of 0 turns hang detection off. `follow` is called only if there is a `parent`.
  Watchdog(const recording::Recorder& recorder, Snapshots& snapshots, const Requests& requests, int64_t hang_ns,
           std::optional<ParentSession> parent, Follow follow);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  // If something slow has been reported and has no snapshot yet, takes that snapshot first.
  ~Watchdog();

  // Has the thread take a snapshot, unless one is still to be taken for this trigger.
  void report(Trigger trigger, const std::string& event);

  // Call this in a forked child, and then leak the object: its thread does not exist there.
  void close_in_child() noexcept { parents_file_.close(); }

 private:
  void run();
  void check_parent();
  void check_for_hang();

  const recording::Recorder& recorder_;
  Snapshots& snapshots_;
  const Requests& requests_;
  const int64_t hang_ns_;
  const std::optional<ParentSession> parent_;
  const Follow follow_;

  File parents_file_;  // Kept open, because each open() can wait for a file server.
  std::optional<uint64_t> parent_state_;
  int64_t next_opening_ns_ = 0;
  uint64_t activity_ = 0;
  int64_t active_at_ns_ = 0;
  bool armed_ = false;  // One snapshot per hang, and none before the first operator.

  std::mutex mutex_;
  std::condition_variable wakeup_;
  std::map<Trigger, std::string> reports_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace opscope::plugin

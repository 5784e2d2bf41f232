// The background thread that takes the automatic snapshots, so that the job's threads never do. Any thread may call it.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "plugin/session/parent_session.hpp"
#include "plugin/triggers/snapshots.hpp"

namespace opscope::plugin {

class Watchdog {
 public:
  // Gets the parent's StateFlags ten times a second, or nothing once a second if they cannot be read.
  using Follow = std::function<void(std::optional<uint64_t> state)>;

  // A `hang_ns` of 0 watches for no hang. Only with a `parent` is `follow` called.
  Watchdog(const recording::Recorder& recorder, Snapshots& snapshots, int64_t hang_ns,
           std::optional<ParentSession> parent, Follow follow);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  // Takes a snapshot that is still due.
  ~Watchdog();

  void report_slow_step(uint64_t number);

  // The object must then be leaked, because its thread is gone.
  void close_in_child() noexcept { parents_file_.close(); }

 private:
  void run();
  void check_parent();
  void check_for_hang();

  const recording::Recorder& recorder_;
  Snapshots& snapshots_;
  const int64_t hang_ns_;
  const std::optional<ParentSession> parent_;
  const Follow follow_;

  File parents_file_;  // Kept open, since each opening can wait for a file server.
  std::optional<uint64_t> parent_state_;
  int64_t next_opening_ns_ = 0;
  uint64_t activity_ = 0;
  int64_t active_at_ns_ = 0;
  bool armed_ = false;  // One snapshot per hang, and none before the first operator.

  std::mutex mutex_;
  std::condition_variable wakeup_;
  std::optional<uint64_t> slow_step_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace opscope::plugin

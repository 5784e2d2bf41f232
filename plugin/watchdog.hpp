// The background thread that takes the automatic snapshots, so that the job's threads never do. Any thread may call it.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

#include "plugin/heritage.hpp"
#include "plugin/snapshots.hpp"

namespace opscope::plugin {

class Watchdog {
 public:
  // A `hang_ns` of 0 watches for no hang. With a `parent`, it calls `follow` ten times a second.
  Watchdog(const recording::Recorder& recorder, Snapshots& snapshots, int64_t hang_ns, std::optional<Heritage> parent,
           std::function<void()> follow);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  // Takes a snapshot that is still due.
  ~Watchdog();

  void report_slow_step(uint64_t number);

 private:
  void run();
  void check_for_hang();

  const recording::Recorder& recorder_;
  Snapshots& snapshots_;
  const int64_t hang_ns_;
  const std::optional<Heritage> parent_;
  const std::function<void()> follow_;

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

// Takes the snapshots of one recording, and limits the automatic ones. Any thread may call it.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <mutex>
#include <string>

#include "hooks/tracers.hpp"
#include "recording/store/recorder.hpp"

namespace opscope::plugin {

enum class Trigger { kSlowStep, kHang, kException, kSlowScope };

// A token bucket: it allows a burst of three, and then one every 30 seconds.
class RateLimit {
 public:
  bool allows(std::chrono::steady_clock::time_point now);

 private:
  std::chrono::steady_clock::time_point paid_until_{};
};

class Snapshots {
 public:
  // `limit` applies to each trigger separately, so that slow steps cannot use up the snapshots for a hang.
  Snapshots(const recording::Recorder& recorder, const hooks::Tracers& tracers, uint64_t limit)
      : recorder_(&recorder), tracers_(tracers), limit_(limit) {}

  // Takes a snapshot that the user asked for, and returns its path. With an empty `path`, it goes beside the recording.
  std::string take(const std::string& path);
  // Writes what was recorded since the recording had this size. Returns false if the profiler has stopped.
  bool take_since(uint64_t stored_size, const std::string& path);
  // Takes an automatic snapshot, and reports it on stderr. `event` says what happened, as in "step 7 was slow". Returns
  // false if the rate limit refused it. At `limit`, a new hang replaces the previous hang's snapshot, because only the
  // last hang can be the fatal one. Other triggers are then ignored.
  bool take_for(Trigger trigger, const std::string& event) noexcept;
  uint64_t count() const { return count_.load(std::memory_order_relaxed); }

  // Waits for a snapshot that is in progress. After that, take() throws.
  void close();

 private:
  std::string new_path(std::string_view label) const;
  // A snapshot that was `asked_for` holds the whole run, and ignores min_free.
  std::string write(const std::string& path, std::string_view reason, bool asked_for);

  std::mutex mutex_;
  const recording::Recorder* recorder_;
  const hooks::Tracers& tracers_;  // Valid only while `recorder_` is not null.
  const uint64_t limit_;
  struct Budget {
    RateLimit rate;
    uint64_t taken = 0;
    std::string last_path;
  };
  std::array<Budget, 4> budgets_;
  std::atomic<uint64_t> count_{0};  // Only for display, so relaxed order is enough.
};

}  // namespace opscope::plugin

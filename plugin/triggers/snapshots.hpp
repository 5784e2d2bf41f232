// Takes the snapshots of one recording, and keeps the automatic ones few. Any thread may call it.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <mutex>
#include <string>

#include "hooks/tracers.hpp"
#include "recording/store/recorder.hpp"

namespace opscope::plugin {

enum class Trigger { kSlowStep, kHang, kException };

// Allows a few at once, and then one every half minute.
class RateLimit {
 public:
  bool allows(std::chrono::steady_clock::time_point now);

 private:
  std::chrono::steady_clock::time_point paid_until_{};
};

class Snapshots {
 public:
  // Each trigger has a `limit` of its own, so that slow steps cannot use up the snapshot of a hang.
  Snapshots(const recording::Recorder& recorder, const hooks::Tracers& tracers, uint64_t limit)
      : recorder_(&recorder), tracers_(tracers), limit_(limit) {}

  // Without a path, it takes a free name beside the recording. Returns the path.
  std::string take(const std::string& path);
  // Says on stderr what it did. `event` is what happened, as in "step 7 was slow". Returns false if it is too soon.
  // At the limit, a hang replaces the last of its kind, because only the last can be fatal. The others are skipped.
  bool take_for(Trigger trigger, const std::string& event) noexcept;
  uint64_t count() const { return count_.load(std::memory_order_relaxed); }

  // Waits for a snapshot under way. Later ones fail.
  void close();

 private:
  std::string new_path(std::string_view label) const;
  // One that was asked for holds the whole run, and is not held to min_free.
  std::string write(const std::string& path, std::string_view reason, bool asked_for);

  std::mutex mutex_;
  const recording::Recorder* recorder_;
  const hooks::Tracers& tracers_;  // Gone when the recorder is.
  const uint64_t limit_;
  struct Budget {
    RateLimit rate;
    uint64_t taken = 0;
    std::string last_path;
  };
  std::array<Budget, 3> budgets_;
  std::atomic<uint64_t> count_{0};  // Only for display, so relaxed order is enough.
};

}  // namespace opscope::plugin

#include "plugin/triggers/watchdog.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>

#include "base/background_thread.hpp"
#include "exporters/text/text.hpp"
#include "recording/write/gate.hpp"
#include "trace/model/snapshot_reasons.hpp"

namespace opscope::plugin {

Watchdog::Watchdog(const recording::Recorder& recorder, Snapshots& snapshots, const Requests& requests, int64_t hang_ns,
                   std::optional<ParentSession> parent, Follow follow)
    : recorder_(recorder),
      snapshots_(snapshots),
      requests_(requests),
      hang_ns_(hang_ns),
      parent_(std::move(parent)),
      follow_(std::move(follow)),
      parents_file_(parent_ ? parent_->open_live_file() : File()),
      thread_(start_background_thread("opscope-watch", [this] { run(); })) {}

Watchdog::~Watchdog() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wakeup_.notify_one();
  thread_.join();
}

void Watchdog::report(Trigger trigger, const std::string& event) {
  {
    const std::lock_guard lock(mutex_);
    reports_.try_emplace(trigger, event);
  }
  wakeup_.notify_one();
}

void Watchdog::run() {
  const int64_t longest_ns = parent_ ? 100'000'000 : 1'000'000'000;
  const std::chrono::nanoseconds period(hang_ns_ != 0 ? std::min(hang_ns_ / 8, longest_ns) : longest_ns);
  for (bool stopping = false; !stopping;) {
    std::unique_lock lock(mutex_);
    wakeup_.wait_for(lock, period, [this] { return stopping_ || !reports_.empty(); });
    const auto reports = std::exchange(reports_, {});
    stopping = stopping_;
    lock.unlock();
    try {
      for (const auto& [trigger, event] : reports) snapshots_.take_for(trigger, event);
      if (stopping) break;
      if (parent_) check_parent();
      if (hang_ns_ != 0) check_for_hang();
    } catch (const std::exception&) {  // The next iteration tries again.
    }
  }
}

void Watchdog::check_parent() {
  parent_state_ = parent_->parent_state(parents_file_);
  if (!parent_state_) {
    const int64_t now_ns = recording::monotonic_ns();
    if (now_ns < next_opening_ns_) return;
    next_opening_ns_ = now_ns + 1'000'000'000;
    parents_file_ = parent_->open_live_file();  // The job may have closed our descriptor.
    parent_state_ = parent_->parent_state(parents_file_);
  }
  follow_(parent_state_);
}

void Watchdog::check_for_hang() {
  const uint64_t activity = recorder_.activity();
  const int64_t now_ns = recording::monotonic_ns();
  const bool enabled = recording::gate::is_open();
  if (activity != activity_ || !enabled) {
    armed_ = enabled;
    activity_ = activity;
    active_at_ns_ = now_ns;
  }
  recorder_.set_state(recording::kBusy, armed_ && now_ns - active_at_ns_ < hang_ns_);
  if (!armed_ || now_ns - active_at_ns_ < hang_ns_) return;
  if (requests_.is_idle()) return;
  // A worker that waits for a busy parent is idle, not hung. A killed parent keeps its kBusy flag, so check its pid.
  if ((parent_state_.value_or(0) & recording::kBusy) != 0 && kill(parent_->parent_pid, 0) == 0) return;
  // If the rate limit refuses the snapshot, stay armed and try again: this hang may be the one that never ends.
  armed_ = !snapshots_.take_for(
      Trigger::kHang, std::string(trace::kHangReason) + exporters::format_duration(static_cast<uint64_t>(hang_ns_)));
}

}  // namespace opscope::plugin

#include "plugin/triggers/snapshots.hpp"

#include <algorithm>
#include <filesystem>

#include "base/failure.hpp"
#include "exporters/output/output_file.hpp"
#include "plugin/options/earlier_runs.hpp"
#include "plugin/options/output_path.hpp"

namespace opscope::plugin {
namespace {

constexpr std::chrono::seconds kSnapshotInterval{30};
constexpr int kBurst = 3;
constexpr uint64_t kMinKept = 10;
constexpr std::array<std::string_view, 4> kLabels{"slow-step", "hang", "exception", "slow-scope"};

}  // namespace

bool RateLimit::allows(std::chrono::steady_clock::time_point now) {
  if (paid_until_ > now + (kBurst - 1) * kSnapshotInterval) return false;
  paid_until_ = std::max(paid_until_, now) + kSnapshotInterval;
  return true;
}

std::string Snapshots::new_path(std::string_view label) const {
  // The folder may have been deleted. If it cannot be created again, the write reports the error.
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(recorder_->path()).parent_path(), ignored);
  return next_labelled_path(recorder_->path(), label);
}

std::string Snapshots::write(const std::string& path, std::string_view reason, bool asked_for) {
  exporters::OutputFile out(path, false);
  tracers_.flush();
  uint64_t room = asked_for ? recording::kNoLimit : recorder_->budget().spare();
  recorder_->snapshot(reason, asked_for, [&](std::string_view bytes) {
    if (bytes.size() > room)
      throw Failure("{}; no snapshot was written, because it would leave less than min_free on the disk", reason);
    room -= bytes.size();
    out.write(bytes);
  });
  out.commit();
  count_.fetch_add(1, std::memory_order_relaxed);
  return path;
}

std::string Snapshots::take(const std::string& path) {
  const std::lock_guard lock(mutex_);
  if (recorder_ == nullptr) throw Failure("the profiler has stopped; read its recording instead");
  return write(path.empty() ? new_path("snapshot") : snapshot_path(path), "asked for", true);
}

bool Snapshots::take_since(uint64_t stored_size, const std::string& path) {
  const std::lock_guard lock(mutex_);
  if (recorder_ == nullptr) return false;
  exporters::OutputFile out(path, false);
  tracers_.flush();
  recorder_->snapshot(
      "a window", true, [&](std::string_view bytes) { out.write(bytes); }, stored_size);
  out.commit();
  return true;
}

bool Snapshots::take_for(Trigger trigger, const std::string& event) noexcept {
  const std::lock_guard lock(mutex_);
  Budget& budget = budgets_[static_cast<size_t>(trigger)];
  const bool at_limit = budget.taken == limit_;
  if (recorder_ == nullptr || limit_ == 0 || (at_limit && trigger != Trigger::kHang)) return true;
  if (!budget.rate.allows(std::chrono::steady_clock::now())) return false;
  try {
    const std::string_view label = kLabels[static_cast<size_t>(trigger)];
    budget.last_path = write(at_limit ? budget.last_path : new_path(label), event, false);
    keep_latest(recorder_->path(), label, std::max(limit_, kMinKept));  // Earlier runs' snapshots count too.
    budget.taken += at_limit ? 0 : 1;
    warn(fmt::format("{}; wrote {}{}", event, budget.last_path,
                     budget.taken == limit_ ? " (the max_snapshots limit is reached)" : ""));
  } catch (const std::exception& failure) {
    warn(failure.what());
  }
  return true;
}

void Snapshots::close() {
  const std::lock_guard lock(mutex_);
  recorder_ = nullptr;
}

}  // namespace opscope::plugin

#include "plugin/snapshots.hpp"

#include <algorithm>

#include "exporters/output_file.hpp"
#include "plugin/output_path.hpp"
#include "recording/failure.hpp"

namespace opscope::plugin {
namespace {

constexpr std::chrono::seconds kSnapshotInterval{30};
constexpr int kBurst = 3;
constexpr std::array<std::string_view, 3> kLabels{"slow-step", "hang", "exception"};

}  // namespace

bool SnapshotBudget::take(std::chrono::steady_clock::time_point now, uint64_t limit) {
  if (taken_ >= limit || paid_until_ > now + (kBurst - 1) * kSnapshotInterval) return false;
  paid_until_ = std::max(paid_until_, now) + kSnapshotInterval;
  ++taken_;
  return true;
}

std::string Snapshots::write(std::string path, std::string_view label, std::string_view reason, bool whole) {
  if (recorder_ == nullptr) throw Failure("the profiler has stopped; read its recording instead");
  path = path.empty() ? free_path_beside(recorder_->path(), label) : snapshot_path(path);
  exporters::OutputFile out(path, false);
  recorder_->snapshot(reason, whole, [&](std::string_view bytes) { out.write(bytes); });
  out.commit();
  count_.fetch_add(1, std::memory_order_relaxed);
  return path;
}

std::string Snapshots::take(const std::string& path) {
  const std::lock_guard lock(mutex_);
  return write(path, "snapshot", "asked for", true);
}

void Snapshots::take_for(Trigger trigger, const std::string& event) noexcept {
  const std::lock_guard lock(mutex_);
  const auto index = static_cast<size_t>(trigger);
  if (recorder_ == nullptr || !budgets_[index].take(std::chrono::steady_clock::now(), limit_)) return;
  try {
    warn(fmt::format("{}; wrote {}{}", event, write("", kLabels[index], event, false),
                     budgets_[index].taken() == limit_ ? " (the last of its kind: see max_snapshots)" : ""));
  } catch (const std::exception& failure) {
    warn(failure.what());
  }
}

void Snapshots::close() {
  const std::lock_guard lock(mutex_);
  recorder_ = nullptr;
}

}  // namespace opscope::plugin

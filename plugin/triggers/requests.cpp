#include "plugin/triggers/requests.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "exporters/text/text.hpp"
#include "trace/names/scope_names.hpp"

namespace opscope::plugin {
namespace {

// Bounds the memory if a job begins scopes and never ends them.
constexpr size_t kMaxOpenRequests = 100'000;
constexpr size_t kMaxTimedNames = 16;

}  // namespace

Requests::Requests(const std::vector<SlowScope>& scopes, Report report) : report_(std::move(report)) {
  for (const SlowScope& scope : scopes) watched_.push_back({scope.name, SlowCalls(scope.limit)});
}

void Requests::begin(recording::Key key, std::string_view name) noexcept try {
  const auto watched = std::ranges::find(watched_, name, &Watched::name);
  if (watched == watched_.end() && !trace::names_request(name)) return;
  const std::lock_guard lock(mutex_);
  if (open_.size() == kMaxOpenRequests) return;
  auto times = times_.find(name);
  if (times == times_.end())
    times = times_.try_emplace(std::string(times_.size() < kMaxTimedNames ? name : "(other)")).first;
  const int64_t now_ns = recording::monotonic_ns();
  open_[key] = {now_ns, watched != watched_.end() ? &*watched : nullptr, &times->second};
  open_count_.store(open_.size(), std::memory_order_relaxed);
  if (watched != watched_.end()) watched->is_seen = true;
  idle_ns_ += now_ns - std::exchange(idle_since_ns_, std::nullopt).value_or(now_ns);
} catch (const std::exception&) {  // Out of memory, so this call is not timed.
}

void Requests::end(recording::Key key) noexcept try {
  if (open_count_.load(std::memory_order_relaxed) == 0) return;
  std::unique_lock lock(mutex_);
  const auto call = open_.extract(key);
  if (!call) return;
  const int64_t now_ns = recording::monotonic_ns();
  open_count_.store(open_.size(), std::memory_order_relaxed);
  if (open_.empty()) idle_since_ns_ = now_ns;
  const auto [begin_ns, watched, times] = call.mapped();
  times->add(now_ns - begin_ns);
  if (watched == nullptr || !watched->calls.add(now_ns - begin_ns)) return;
  lock.unlock();
  report_(fmt::format("a call of {} was slow ({})", exporters::printable(watched->name),
                      exporters::format_duration(static_cast<uint64_t>(now_ns - begin_ns))));
} catch (const std::exception&) {  // Out of memory, so no snapshot is taken.
}

void Requests::note_training() {
  const std::lock_guard lock(mutex_);
  is_training_ = true;
}

void Requests::forget_open_calls() {
  const std::lock_guard lock(mutex_);
  if (!open_.empty()) idle_since_ns_ = recording::monotonic_ns();
  open_.clear();
  open_count_.store(0, std::memory_order_relaxed);
}

bool Requests::is_idle() const {
  const std::lock_guard lock(mutex_);
  return idle_since_ns_ && !is_training_;
}

int64_t Requests::take_idle_ns() {
  const std::lock_guard lock(mutex_);
  if (idle_since_ns_) {
    const int64_t now_ns = recording::monotonic_ns();
    idle_ns_ += now_ns - std::exchange(*idle_since_ns_, now_ns);
  }
  const int64_t idle_ns = std::exchange(idle_ns_, 0);
  return is_training_ ? 0 : idle_ns;
}

Requests::Times Requests::times() const {
  const std::lock_guard lock(mutex_);
  return times_;
}

std::vector<std::string> Requests::unseen() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> names;
  for (const Watched& watched : watched_) {
    if (!watched.is_seen) names.push_back(watched.name);
  }
  return names;
}

}  // namespace opscope::plugin

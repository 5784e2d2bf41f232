#include "hooks/device/events/clock.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <thread>
#include <utility>

#include "recording/format/clock.hpp"

namespace opscope::hooks {
namespace {

// Bases are taken often at first, so that even a short run measures the drift.
constexpr int64_t kFirstBaseIntervalNs = 16'000'000;
constexpr int64_t kBaseIntervalNs = 1'000'000'000;
// Beyond this, a float of milliseconds has steps of over a microsecond.
constexpr int64_t kOldestBaseNs = 16'000'000'000;
constexpr int64_t kProbeSpinNs = 100'000;
constexpr int64_t kProbeWaitNs = 2'000'000;
constexpr int kProbesPerBase = 3;  // The first probe is often slow, because the driver is cold.

}  // namespace

EventClock::EventClock(const EventBackend& backend, Place place)
    : backend_(backend),
      place_(place),
      device_name_(fmt::format("{}:{}", backend.type_name(place.type), int{place.index})),
      id_(tracks::own_clock(device_name_)) {}

EventClock::Moment EventClock::now() { return {recording::read_ticks(), recording::monotonic_ns()}; }

bool EventClock::restart() {
  if (std::exchange(probe_sent_, std::nullopt)) backend_.destroy(place_, std::exchange(probe_, nullptr));
  based_at_ns_.reset();
  interval_ns_ = 0;
  has_read_ = false;
  if (int64_t stream = 0; !stream_ && backend_.quiet_stream(place_, &stream) == EventOutcome::kDone) stream_ = stream;
  return stream_.has_value();
}

bool EventClock::renew(RenewWhen when) {
  if (probe_sent_) return receive_probe() != EventOutcome::kFailed;
  const bool is_due = when == RenewWhen::kNow || !based_at_ns_ || now().ns - *based_at_ns_ >= interval_ns_;
  const bool may_do_better = when == RenewWhen::kDeviceIsIdle && base_uncertainty_ns_ > 2 * kProbeSpinNs;
  if (!is_due && !may_do_better) return true;
  if (is_due) {
    interval_ns_ = std::clamp(2 * interval_ns_, kFirstBaseIntervalNs, kBaseIntervalNs);
    base_uncertainty_ns_ = std::numeric_limits<int64_t>::max();
  }
  EventOutcome outcome = EventOutcome::kDone;
  for (int probe = 0; probe < kProbesPerBase && outcome == EventOutcome::kDone; ++probe) outcome = send_probe();
  return outcome != EventOutcome::kFailed;
}

EventOutcome EventClock::send_probe() {
  const Moment sent = now();
  EventOutcome outcome = backend_.record(place_, stream_.value_or(0), &probe_);
  if (outcome != EventOutcome::kDone) return outcome;
  probe_sent_ = sent;
  for (;;) {
    outcome = receive_probe();
    const int64_t waited_ns = now().ns - sent.ns;
    if (outcome != EventOutcome::kNotYet || waited_ns > kProbeWaitNs) return outcome;
    if (waited_ns > kProbeSpinNs) std::this_thread::sleep_for(std::chrono::nanoseconds(kProbeSpinNs / 4));
  }
}

EventOutcome EventClock::receive_probe() {
  const EventOutcome outcome = backend_.query(place_, probe_);
  if (outcome == EventOutcome::kNotYet) return outcome;
  const Moment seen = now();
  const Moment sent = std::exchange(probe_sent_, std::nullopt).value_or(seen);
  // Within one renewal, a later probe replaces the base only if it was clearly quicker.
  if (outcome != EventOutcome::kDone || seen.ns - sent.ns > base_uncertainty_ns_ / 4 * 3) return outcome;
  const std::optional<int64_t> device_ns = base_ != nullptr ? read(probe_) : 0;
  if (!device_ns) return EventOutcome::kFailed;
  std::swap(base_, probe_);
  base_device_ns_ = *device_ns;
  based_at_ns_ = seen.ns;
  base_uncertainty_ns_ = seen.ns - sent.ns;
  has_read_ = false;
  tracks::tie_clock(id_, base_device_ns_, sent.ticks, seen.ticks);
  return outcome;
}

bool EventClock::is_fresh() const { return based_at_ns_ && now().ns - *based_at_ns_ < kOldestBaseNs; }

std::optional<int64_t> EventClock::read(void* event) {
  constexpr double kMaxMs = 1e12;
  double ms = 0;
  if (backend_.elapsed(place_, base_, event, &ms) != EventOutcome::kDone || !(std::abs(ms) < kMaxMs)) return {};
  has_read_ = true;
  return base_device_ns_ + std::llround(ms * 1e6);
}

}  // namespace opscope::hooks

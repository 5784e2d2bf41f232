// Measures the times of a device's events on one continuous clock.
//
// A backend reports only the time between two events, as a float, which loses precision over long intervals. So each
// event is measured from a recent *base* event, and each base from the previous base. To take a new base, the clock
// records a *probe* event, and notes the host's time before recording it and after seeing it finish. Those two times
// tie the device's clock to the host's.
//
// An EventClock lasts as long as the process. Only the thread that has claimed it may use it.
#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "hooks/torch/events_abi.hpp"
#include "hooks/tracks.hpp"

namespace opscope::hooks {

class EventClock {
 public:
  EventClock(const EventBackend& backend, Place place);

  // Any thread may call this group of functions. claim() fails while an earlier holder is stuck in the driver.
  const EventBackend& backend() const { return backend_; }
  Place place() const { return place_; }
  const std::string& device_name() const { return device_name_; }
  bool claim() { return !claimed_.exchange(true, std::memory_order_acquire); }
  void release() { claimed_.store(false, std::memory_order_release); }
  bool is_first_failure() { return !has_failed_.exchange(true, std::memory_order_relaxed); }

  tracks::ClockId id() const { return id_; }

  // restart() and renew() return false if the backend failed.
  bool restart();
  enum class RenewWhen { kIfDue, kDeviceIsIdle, kNow };
  // Takes a new base, and ties it to the host's clock. On a busy stream this may need several calls.
  bool renew(RenewWhen when);

  // Whether the base is recent enough for read() to be exact to a microsecond.
  bool is_fresh() const;
  // Whether read() has been called since the latest base was taken.
  bool has_read() const { return has_read_; }
  // Returns the time of a finished event, in the device's nanoseconds.
  std::optional<int64_t> read(void* event);

 private:
  struct Moment {
    recording::Ticks ticks;
    int64_t ns;
  };

  static Moment now();
  EventOutcome send_probe();
  EventOutcome receive_probe();

  const EventBackend& backend_;
  const Place place_;
  const std::string device_name_;
  const tracks::ClockId id_;
  std::atomic<bool> claimed_{false};     // Its release store publishes the members below to the next holder.
  std::atomic<bool> has_failed_{false};  // It only picks one caller, so relaxed order is enough.

  std::optional<int64_t> stream_;
  void* base_ = nullptr;
  void* probe_ = nullptr;
  std::optional<Moment> probe_sent_;
  int64_t base_device_ns_ = 0;
  std::optional<int64_t> based_at_ns_;  // Unset until the first base after a restart.
  int64_t base_uncertainty_ns_ = 0;     // The time from recording the base to seeing it finish.
  int64_t interval_ns_ = 0;
  bool has_read_ = false;
};

}  // namespace opscope::hooks

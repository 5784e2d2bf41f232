#include "hooks/device/events/devices.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <vector>

namespace opscope::hooks::event_devices {
namespace {

constexpr std::chrono::seconds kStartLimit{1};
constexpr std::chrono::seconds kStopLimit{3};
constexpr std::chrono::milliseconds kFlushLimit{250};

using Timers = std::vector<std::shared_ptr<EventTimer>>;

struct Device {
  EventClock* clock;  // Never freed: a thread that is stuck in the driver may come back to it.
  std::shared_ptr<EventTimer> timer;
};

struct Devices {
  std::mutex mutex;  // Guards the members below.
  std::vector<Device> known;
  bool is_started = false;
  void (*at_exit)() = nullptr;

  Device* find(Place place) {
    const auto found = std::ranges::find_if(known, [&](const Device& device) {
      return device.clock->place().type == place.type &&
             (place.index < 0 || device.clock->place().index == place.index);
    });
    return found != known.end() ? &*found : nullptr;
  }
};

Devices*& devices() {
  static auto* all = new Devices;  // Never destroyed: operators may run during exit.
  return all;
}

bool is_known(Place place) {
  const std::lock_guard lock(devices()->mutex);
  return devices()->find(place) != nullptr;
}

void add(const EventBackend& backend, Place place) {
  auto clock = std::make_unique<EventClock>(backend, place);  // This calls the dynamic loader, so not under the lock.
  const std::lock_guard lock(devices()->mutex);
  if (devices()->find(place) != nullptr) return;
  devices()->known.push_back({clock.release(), nullptr});
  // Exit handlers run in reverse order, and the backend has already registered its own, so ours runs first.
  if (devices()->at_exit != nullptr) std::atexit(devices()->at_exit);
}

// These two driver calls initialise neither the driver nor a device.
void add_cuda_devices_with_context(const EventBackend& backend) {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (driver == nullptr) return;
  const auto get_device = reinterpret_cast<int (*)(int*, int)>(dlsym(driver, "cuDeviceGet"));
  const auto get_state = reinterpret_cast<int (*)(int, unsigned*, int*)>(dlsym(driver, "cuDevicePrimaryCtxGetState"));
  int device = 0;
  for (int8_t index = 0; get_device && get_state && index < INT8_MAX && get_device(&device, index) == 0; ++index) {
    unsigned flags = 0;
    int active = 0;
    if (get_state(device, &flags, &active) == 0 && active != 0) {
      resolve(backend, {{static_cast<int8_t>(Backend::kCuda), index}, true});
    }
  }
  dlclose(driver);
}

void open(void (*at_exit)()) {
  const std::lock_guard lock(devices()->mutex);
  devices()->is_started = true;
  devices()->at_exit = at_exit;
}

std::vector<Place> known_places() {
  const std::lock_guard lock(devices()->mutex);
  std::vector<Place> places;
  for (const Device& device : devices()->known) places.push_back(device.clock->place());
  return places;
}

Timers live_timers(bool take) {
  const std::lock_guard lock(devices()->mutex);
  if (take) devices()->is_started = false;
  Timers timers;
  for (Device& device : devices()->known) {
    if (device.timer) timers.push_back(take ? std::move(device.timer) : device.timer);
  }
  return timers;
}

}  // namespace

std::optional<Place> resolve(const EventBackend& backend, PlaceUse use) {
  const bool known = is_known(use.place);
  if (!known && !use.proven) return std::nullopt;
  if (use.place.index < 0) {
    use.place.index = backend.current_index(use.place.type);
    return use.place.index < 0 ? std::nullopt : resolve(backend, use);
  }
  if (!known) add(backend, use.place);
  return use.place;
}

std::optional<int8_t> first_type() {
  const std::lock_guard lock(devices()->mutex);
  if (devices()->known.empty()) return std::nullopt;
  return devices()->known.front().clock->place().type;
}

std::shared_ptr<EventTimer> find_timer(Place place) {
  const std::lock_guard lock(devices()->mutex);
  Device* device = devices()->is_started ? devices()->find(place) : nullptr;
  if (device == nullptr) return nullptr;
  if (!device->timer) device->timer = EventTimer::start(*device->clock);
  return device->timer;
}

void start(const EventBackend& backend, void (*at_exit)()) {
  const auto deadline = std::chrono::steady_clock::now() + kStartLimit;
  open(at_exit);
  add_cuda_devices_with_context(backend);
  // Wait on an event, because a device-wide synchronisation has no time limit and would break a graph capture.
  for (const Place place : known_places()) {
    if (const auto timer = find_timer(place)) timer->follow_current_stream();
  }
  for (const auto& timer : live_timers(false)) timer->wait_until_idle(deadline);
}

void stop(bool exiting) {
  const auto deadline = std::chrono::steady_clock::now() + kStopLimit;
  const Timers timers = live_timers(true);
  for (const auto& timer : timers) timer->close(deadline, exiting);
  for (const auto& timer : timers) timer->finish();
}

void flush() {
  const auto deadline = std::chrono::steady_clock::now() + kFlushLimit;
  for (const auto& timer : live_timers(false)) timer->flush(deadline);
}

void forget() { devices() = new Devices; }

}  // namespace opscope::hooks::event_devices

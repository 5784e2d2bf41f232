// The devices that the job is known to use, and their timers. No other device is ever touched.
// Any thread may call the first three, at any time. The rest follow the tracer's calls.
#pragma once

#include <memory>
#include <optional>

#include "hooks/device/events/timer.hpp"

namespace opscope::hooks::event_devices {

// Notes a proven use. Returns the place with its index filled in, unless the device is not known to be in use.
std::optional<Place> resolve(const EventBackend& backend, PlaceUse use);
// The type of the first device that came into use.
std::optional<int8_t> first_type();
// Of a resolved place. Null while stopped.
std::shared_ptr<EventTimer> find_timer(Place place);

// These wait for the devices, each with a time limit. `at_exit` will run before a backend in use is torn down.
void start(const EventBackend& backend, void (*at_exit)());
void stop(bool exiting);
void flush();

// In the child of a fork. All that the parent had is leaked.
void forget();

}  // namespace opscope::hooks::event_devices

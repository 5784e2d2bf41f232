// The list of devices that the job is known to use, each with its EventTimer. opscope never touches any other device.
//
// Any thread may call the first three functions, at any time. The others are called by the tracer's functions, and
// follow their rules.
#pragma once

#include <memory>
#include <optional>

#include "hooks/device/events/timer.hpp"

namespace opscope::hooks::event_devices {

// Returns the device of `use`, with its index filled in, or nothing if the job is not known to use that device. A
// proven use adds the device to the list.
std::optional<Place> resolve(const EventBackend& backend, PlaceUse use);
// Returns the type of the first device that the job used.
std::optional<int8_t> first_type();
// Returns the timer of a place that resolve() returned, or null while the tracer is stopped.
std::shared_ptr<EventTimer> find_timer(Place place);

// These wait for the devices, each up to a time limit. `at_exit` is registered to run before a backend that is in use
// shuts down.
void start(const EventBackend& backend, void (*at_exit)());
void stop(bool exiting);
void flush();

// Empties the list in a forked child. The parent's objects are leaked.
void forget();

}  // namespace opscope::hooks::event_devices

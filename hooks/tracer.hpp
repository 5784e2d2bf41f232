// A source of records beside the operators themselves: a device, the allocator, the interpreter, the system.
//
// Its factory prepares it: that may take long, may throw to fail the start, and must write nothing, since there is no
// recording yet. The calls below then come from any thread, one at a time but for flush(). tracks.hpp and observer.hpp
// are its ways to write. To add one, write its factory and list that in tracers.cpp.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "hooks/observer.hpp"
#include "hooks/operators/filter.hpp"

namespace opscope::hooks {

enum class DeviceTracer { kAuto, kCupti, kEvents, kOff };

struct TracerSettings {
  Filter filter;
  double sample = 1;  // The share of operators to record.
  DeviceTracer device = DeviceTracer::kAuto;
  bool device_nested = false;
  bool device_queue_times = false;
  bool shapes = false;
  bool stacks = false;
  bool modules = false;
  bool memory = false;
  bool system = true;
  std::vector<std::string> libraries;  // Of custom tracers.

  // This process is a fork of one that was recording. Its start may come inside an operator, so it must be quick.
  bool forked = false;
};

using Metadata = std::map<std::string, std::string>;

class Tracer {
 public:
  Tracer() = default;
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  virtual ~Tracer() = default;

  // Null if it has none. Asked once, before the first start.
  virtual const Observer* observer() const { return nullptr; }
  // At each enable, before any operator is recorded, and at each disable, after the last. The job's thread waits
  // for these, perhaps with the GIL, so any wait needs a time limit.
  virtual void start() noexcept {}
  virtual void stop() noexcept {}
  // Before a snapshot, from any thread: writes what is ready, without waiting for a device.
  virtual void flush() noexcept {}
  // Once: its last chance to write. It follows stop(), unless the process is `exiting`: other libraries may then be
  // gone already, so it is left to the tracer how much of a stop is safe.
  virtual void finish(bool /*exiting*/) noexcept {}
  // In the child of a fork, where its threads are gone and their locks may be held. It is then leaked.
  virtual void abandon_in_child() noexcept {}
};

// Returns null if the settings do not ask for it. `metadata` goes into the recording.
using TracerFactory = std::unique_ptr<Tracer>(const TracerSettings& settings, Metadata& metadata);

}  // namespace opscope::hooks

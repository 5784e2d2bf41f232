// The interface of a tracer: a source of records other than the operators themselves, such as a device, the allocator,
// the Python interpreter or the system.
//
// A tracer's factory prepares it. The factory may take long, and may throw to make the start fail. It must write no
// records, because there is no recording yet. The calls below then come from any thread, and only flush() may overlap
// another call.
//
// A tracer writes through tracks.hpp or observer.hpp. To add a tracer, write its factory and list that in tracers.cpp.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hooks/observer.hpp"
#include "hooks/operators/filter.hpp"

namespace opscope::hooks {

enum class DeviceTracer { kAuto, kCupti, kEvents, kOff };
enum class HookChoice { kAuto, kDirect, kCallback };

struct TracerSettings {
  Filter filter;
  double sample = 1;  // The share of operators to record.
  HookChoice hook = HookChoice::kAuto;
  DeviceTracer device = DeviceTracer::kAuto;
  bool device_nested = false;
  bool device_queue_times = false;
  bool shapes = false;
  bool stacks = false;
  bool modules = false;
  bool memory = false;
  bool system = true;
  std::optional<uint32_t> stack_rate;  // Samples a second, or 0 for none. If unset, the sampler chooses.
  std::vector<std::string> libraries;  // The paths of custom tracers.

  // This process is a fork of one that was recording. Its recording may start inside an operator, so the start must be
  // quick.
  bool forked = false;
};

using Metadata = std::map<std::string, std::string>;

class Tracer {
 public:
  Tracer() = default;
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  virtual ~Tracer() = default;

  // Returns the tracer's observer, or null if it has none. Called once, before the first start().
  virtual const Observer* observer() const { return nullptr; }
  // start() is called at each enable, before any operator is recorded, and stop() at each disable, after the last one.
  // The job's thread waits for these, perhaps holding the GIL, so any wait needs a time limit.
  virtual void start() noexcept {}
  virtual void stop() noexcept {}
  // Called before a snapshot, from any thread. It should write the results that are ready, without waiting for a
  // device.
  virtual void flush() noexcept {}
  // Called once, as the tracer's last chance to write. It follows stop(), unless the process is `exiting`. Other
  // libraries may then have shut down already, so the tracer must decide how much of stop() is still safe.
  virtual void finish(bool /*exiting*/) noexcept {}
  // Called in a forked child, where the tracer's threads do not exist and their locks may be held. The tracer is then
  // leaked.
  virtual void abandon_in_child() noexcept {}
};

// Returns null if the settings do not ask for this tracer. Entries that it adds to `metadata` go into the recording.
using TracerFactory = std::unique_ptr<Tracer>(const TracerSettings& settings, Metadata& metadata);

}  // namespace opscope::hooks

// The reasons why one piece of work waits for another. With the order of spans on each track, and with launches and
// flows, these are the edges of a step's graph.
//
// A dependency is sent on the host thread that made the call, while the call is the innermost open span. So they arrive
// in the order in which the host issued them. The one exception is a collective that runs as a kernel: it is sent on
// the kernel's stream.
#pragma once

#include <cstdint>
#include <optional>
#include <variant>

#include "trace/model/details.hpp"

namespace opscope::trace {

struct StreamId {
  uint32_t device = 0;
  int64_t stream = 0;

  bool operator==(const StreamId&) const = default;
};

// The host recorded a device event, as with cudaEventRecord. The event completes when all the work that was launched
// on its stream before this moment has finished.
struct EventRecord {
  uint64_t id;  // The correlation id of the call.
};

// A device event that something waits for. Only traces with sync records (the category cuda_sync) tell these two.
struct AwaitedEvent {
  std::optional<uint64_t> record;  // The id of its EventRecord.
  std::optional<int64_t> stream;   // The stream that it was recorded on.
};

// The host made a stream wait for an event, as with cudaStreamWaitEvent. Work that is launched on that stream from now
// on starts only once the event has completed. The host itself does not wait.
struct EventWait {
  std::optional<StreamId> waiter;
  AwaitedEvent event;
};

// The host was blocked from the begin of the call until now, waiting for the device.
struct BlockingSync {
  enum class Target : uint8_t { kDevice, kStream, kEvent, kCopy };

  Target target;
  std::optional<uint32_t> device;
  std::optional<int64_t> stream;  // With kStream and kCopy.
  AwaitedEvent event;             // With kEvent.
};

// The span that has just begun is this rank's part in a collective, and may wait for the other ranks of the group.
struct CollectiveJoin {
  const Collective* collective;  // The same as in the span's details.
};

// From now on, the thread works for the scope with this Details::task_key, or with 0, for none. That scope may have
// begun on another thread. Unlike the others, this event can happen outside any span.
struct WorksFor {
  uint64_t task_key;
};

struct Dependency {
  int64_t ns;  // When it takes effect: the end of the call for a BlockingSync, and otherwise the begin.
  std::variant<EventRecord, EventWait, BlockingSync, CollectiveJoin, WorksFor> what;
};

}  // namespace opscope::trace

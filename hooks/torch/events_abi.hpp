// The binary interface of the events hook. The hook reports whether an operator does device work and on which devices,
// and gives access to a backend's streams and events. See abi.hpp for the rules.
//
// Any thread may call these. A function that takes a Place may initialise that device, and no other.
#pragma once

#include <cstddef>
#include <cstdint>

#include "abi.hpp"

namespace opscope::hooks {

// One device.
struct Place {
  int8_t type;   // A c10::DeviceType.
  int8_t index;  // -1 stands for the thread's current device.
};

struct PlaceUse {
  Place place;
  // A tensor has memory on the device. A plain device argument proves nothing: it may name a device that is unused, or
  // does not exist.
  bool proven;
};

enum class OperatorWork : uint8_t {
  kOwn,        // The operator may launch work itself.
  kComposite,  // Only the operators inside it launch work.
  kAllocation,
  kNone,
};

enum class EventOutcome : uint8_t { kDone, kNotYet, kCapturing, kFailed };

struct EventBackend {
  // `function` is an at::RecordFunction. Its inputs are valid only in the begin callback, and its outputs only in the
  // end callback.
  OperatorWork (*classify)(const void* function) noexcept;
  // Lists the distinct accelerators that the operator's inputs (or outputs) use, and returns their count.
  size_t (*find_places)(const void* function, bool of_outputs, PlaceUse* found, size_t room) noexcept;

  // Returns a name such as "cuda", which stays valid for good.
  const char* (*type_name)(int8_t type) noexcept;
  // Returns the index of the thread's current device, or -1 on failure.
  int8_t (*current_index)(int8_t type) noexcept;
  EventOutcome (*current_stream)(Place place, int64_t* stream) noexcept;
  // Records an event on the stream, and creates the event first if `*event` is null. Does nothing on a stream that is
  // being captured.
  EventOutcome (*record)(Place place, int64_t stream, void** event) noexcept;
  void (*destroy)(Place place, void* event) noexcept;

  // Binds one of opscope's threads to the device, for the calls below. Sets `relaxed` if those calls cannot break a
  // graph capture.
  EventOutcome (*adopt_thread)(Place place, bool* relaxed) noexcept;
  // Returns a stream that the job does not use, or if there is none, a stream that the job may use. It is never freed.
  EventOutcome (*quiet_stream)(Place place, int64_t* stream) noexcept;
  bool (*is_capturing)(Place place, int64_t stream) noexcept;
  EventOutcome (*query)(Place place, void* event) noexcept;
  EventOutcome (*elapsed)(Place place, void* from, void* to, double* ms) noexcept;

  // Why this thread's latest call failed.
  const char* (*failure)() noexcept;
};

}  // namespace opscope::hooks

extern "C" __attribute__((visibility("default"))) opscope::hooks::PartEntry opscope_torch_events;

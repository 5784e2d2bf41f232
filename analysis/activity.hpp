// What a span means for the use of time, known by its category and name. Plain functions: any thread may call them.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "trace/model/events.hpp"

namespace opscope::analysis {

// What a track is doing. Where the host's tracks differ, the host counts as doing the one that is listed last.
enum class Activity : uint8_t {
  kNothing,
  kCommunication,
  kCopy,
  kDataLoading,
  kSync,
  kAllocation,
  kLost,  // Its records were dropped.
  kCompute,
  kCompilation,
  kGarbageCollection,

  kTinyOperators,  // A run of them, which is also kCompute.
  kOptimizer,      // An optimizer's step, whatever else that is.
  kQueued,         // A stream has work that it has not begun.
  kDeviceCompute,
  kDeviceCommunication,
  kDeviceCopy,
};

inline constexpr size_t kActivities = static_cast<size_t>(Activity::kDeviceCopy) + 1;

constexpr bool is_on_device(Activity activity) { return activity >= Activity::kDeviceCompute; }

// kNothing for a span that only groups others, such as a scope.
Activity activity_of(const trace::Name& name);

// torch.profiler's span around each step.
bool is_step_span(const trace::Name& name);
// A call that may or may not wait for the device, which only its length tells.
bool is_copy_call(const trace::Name& name);
// A span that opscope itself puts around a piece of torch.compile's work. These never nest.
bool is_own_compile_span(const trace::Name& name);
// Dynamo's span, or our own, around the compilation of one frame.
bool is_frame_compilation(const trace::Name& name);
// Of our span around a compilation, or torch's around a run of its code: how often the frame had been compiled before.
std::optional<uint32_t> compilations_before(const trace::Name& name);

}  // namespace opscope::analysis

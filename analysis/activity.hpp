// Classifies a span by its category and name: is it compute, a copy, a wait for data, and so on.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "trace/model/events.hpp"

namespace opscope::analysis {

// What a track is doing. The order matters: when threads do different things at once, the host as a whole counts as
// doing the activity that is listed last in the first group.
enum class Activity : uint8_t {
  kNothing,
  kCommunication,
  kCopy,
  kDataLoading,
  kSync,
  kAllocation,
  kLost,  // The track's records were dropped.
  kCompute,
  kSlowLaunch,  // A call that queues device work, and is taking very long.
  kCompilation,
  kGarbageCollection,

  kTinyOperators,  // A run of tiny operators. The same time is also kCompute.
  kOptimizer,      // An optimizer's step(). The same time also has its usual activity.
  kQueued,         // A stream has work that it has not begun.
  kDeviceCompute,
  kDeviceCommunication,
  kDeviceCopy,
};

inline constexpr size_t kActivities = static_cast<size_t>(Activity::kDeviceCopy) + 1;

constexpr bool is_on_device(Activity activity) { return activity >= Activity::kDeviceCompute; }

// A call that only queues work returns sooner than this.
inline constexpr int64_t kMaxLaunchNs = 1'000'000;

// Returns the activity of a span whose name means `own`, inside a span that is doing `outer`. The outer activity
// continues, with two exceptions: garbage collection and compilation interrupt anything, and any wait interrupts
// compute or a copy.
constexpr Activity nested_activity(Activity outer, Activity own) {
  if (outer == Activity::kNothing || own == Activity::kGarbageCollection || own == Activity::kCompilation) return own;
  const bool gives_way = outer == Activity::kCompute || outer == Activity::kCopy;
  const bool takes_over = own != Activity::kNothing && own != Activity::kCompute && own != Activity::kCopy;
  return gives_way && takes_over ? own : outer;
}

// Returns kNothing for a span that only groups others, such as a scope.
Activity activity_of(const trace::Name& name);

// False for a scope, a compiled region or an autograd node, which only contain operators.
bool is_called_operator(const trace::Name& name);
// Whether this is the span that torch.profiler puts around each step.
bool is_step_span(const trace::Name& name);
// Whether this is a call such as cudaMemcpyAsync. Only its duration tells whether it waited for the device.
bool is_copy_call(const trace::Name& name);
// Whether this is a call such as cudaLaunchKernel or cudaGraphLaunch.
bool is_launch_call(const trace::Name& name);
// Whether opscope itself put this span around a piece of torch.compile's work. Such spans never nest.
bool is_own_compile_span(const trace::Name& name);
// Whether this is Dynamo's or opscope's span around the compilation of one frame.
bool is_frame_compilation(const trace::Name& name);
// Returns how often the frame had been compiled before. Only two kinds of span tell: opscope's around a compilation,
// and PyTorch's around a run of the compiled code.
std::optional<uint32_t> compilations_before(const trace::Name& name);

}  // namespace opscope::analysis

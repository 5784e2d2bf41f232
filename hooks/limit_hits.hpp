// Counts how often a fixed limit made a tracer cut or leave out something, so that readers can warn of it. Lost spans
// are counted separately. Any thread may call these.
//
// Each count is stored as metadata, which survives a kill and flight mode's ring. It is stored whenever it reaches a
// power of two, and its exact value is stored at each snapshot and at the stop. trace/model/limit_hits.cpp has the
// message for each limit.
#pragma once

#include <cstddef>
#include <cstdint>

namespace opscope::hooks {

enum class Limit : uint8_t {
  kFrames,
  kStackDepth,
  kModuleNames,
  kModuleDepth,
  kDeferredModules,
  kGreenletSwitches,
  kBackwardOrigins,
  kLongText,
  kArguments,
  kCounterSamples,
  kMetadata,
  kCollectives,
  kAllocations,
  kSampledFunctions,
  kSampledThreads,
};

// The most that the counts can take of a recording's room for metadata.
inline constexpr size_t kRoomForLimitHits = 32 << 10;

[[gnu::cold, gnu::noinline]] void count_hit(Limit limit) noexcept;
// Sets the counts to zero, for a new recording.
void reset_limit_hits() noexcept;
void store_limit_hits() noexcept;

}  // namespace opscope::hooks

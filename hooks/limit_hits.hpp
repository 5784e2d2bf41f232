// Counts what a fixed limit cut or left out while recording, other than whole spans, so that readers can say so. Any
// thread may call these.
//
// A count is stored as metadata, which outlasts a kill and a ring: at each power of two, and exactly at a snapshot and
// at the stop. trace/model/limit_hits.cpp has the words for each.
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
};

// What the counts can take of a recording's room for metadata.
inline constexpr size_t kRoomForLimitHits = 32 << 10;

[[gnu::cold, gnu::noinline]] void count_hit(Limit limit) noexcept;
// For a new recording.
void reset_limit_hits() noexcept;
void store_limit_hits() noexcept;

}  // namespace opscope::hooks

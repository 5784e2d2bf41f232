// The layouts of the sampler's records. docs/context-records.md specifies them; change the two together.
#pragma once

#include <cstdint>

#include "recording/format/layout.hpp"

namespace opscope::recording {

enum class ThreadState : uint8_t {
  kUnknown = 0,
  kRunning = 1,
  kWaitingForGil = 2,
  kWaitingForCore = 3,
  kBlocked = 4,  // For none of the reasons below, or for a reason that the kernel does not tell.
  kSleeping = 5,
  kWaitingForLock = 6,
  kWaitingForIo = 7,
  kWaitingForChild = 8,
  kWaitingForDisk = 9,
};
inline constexpr size_t kThreadStates = 10;

constexpr bool is_blocked(ThreadState state) { return state >= ThreadState::kBlocked; }

// A kSamples record is a list of what changed since the previous one. Each change starts with one number, whose low
// bits are the kind and whose other bits are the first value. Threads and frames are numbered from 1 in each chunk.
enum class SampleChange : uint8_t {
  kFrame = 0,      // The caller's frame. Then the function and the line. It defines the next frame.
  kThread = 1,     // The thread. Then its kernel id, and the size and bytes of its name.
  kState = 2,      // The thread. Then its state and its innermost frame.
  kCoreWait = 3,   // The thread. Then the microseconds since the previous record in which it waited for a core.
  kEnded = 4,      // The thread.
  kGilHolder = 5,  // The thread, or 0.
  kCount = 6,      // How many samples this record stands for, if not 1.
  kTorn = 7,       // How many stacks were discarded, whole or in part.
};
inline constexpr int kSampleChangeBits = 3;

// A Python function. It is stored as a detail, followed by the name of its class and then by its own name.
struct FunctionEntry {
  NameId file;
  uint32_t first_line;
  uint32_t class_size;
};

// A frame stores its function's id minus this, which makes the number short. 0 is a function whose name was not kept.
inline constexpr NameId kFunctionIdBase = 1 << 17;

inline constexpr size_t kMaxSampledFrames = 256;

}  // namespace opscope::recording

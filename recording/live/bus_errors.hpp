// Keeps the job alive when the live file is truncated under it. Touching a mapped page that its file no longer has
// raises SIGBUS. The handler here puts plain memory in place of the whole mapping, and the access then goes through.
// Any other SIGBUS goes to the handler that was there before, or ends the process as it would have.
//
// watch(), forget() and stay_in_front() come one at a time. Any thread may call allow_on_this_thread().
#pragma once

#include <cstdint>
#include <span>

namespace opscope::recording::bus_errors {

struct Mapping {
  std::span<char> memory;
  // How to tell that its file has been truncated: it is shorter than this, or the canary has lost its value.
  int descriptor;
  size_t file_size;
  uint64_t* canary;
  uint64_t canary_value;
};

// A process has one such mapping at a time.
void watch(const Mapping& mapping) noexcept;
// Call it before mending the mapping outside the handler: a fault from before that may still be on its way.
void note_damage() noexcept;
// Also takes the handler away, unless the job has put its own in front.
void forget() noexcept;

// Takes the first place back from a handler that the job has installed since, such as faulthandler's.
void stay_in_front() noexcept;

// The kernel kills a process whose thread faults with the signal blocked, so a thread calls this before it writes.
void allow_on_this_thread() noexcept;

}  // namespace opscope::recording::bus_errors

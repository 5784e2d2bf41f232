// Keeps the job alive when someone truncates the live file.
//
// Touching a mapped page that is no longer in its file raises SIGBUS. The handler here replaces the whole mapping with
// anonymous memory and returns, so the access is retried and succeeds. Any other SIGBUS goes to the handler that was
// installed before, or ends the process as it would without opscope.
//
// Calls to watch(), forget() and stay_in_front() must not overlap. Any thread may call allow_on_this_thread().
#pragma once

#include <cstdint>
#include <span>

namespace opscope::recording::bus_errors {

struct Mapping {
  std::span<char> memory;
  // The file counts as truncated if it is shorter than `file_size`, or if `*canary` differs from `canary_value`.
  int descriptor;
  size_t file_size;
  uint64_t* canary;
  uint64_t canary_value;
};

// Installs the handler and protects this mapping. A process can protect only one mapping at a time.
void watch(const Mapping& mapping) noexcept;
// Call this before replacing a damaged mapping outside the handler. Another thread may already have faulted, and its
// signal may reach our handler only after the repair.
void note_damage() noexcept;
// Stops protecting the mapping. Also uninstalls the handler, unless the job has installed its own over it.
void forget() noexcept;

// The descriptor of the protected mapping's file, or -1.
int watched_descriptor() noexcept;

// Installs our handler again if the job has since installed its own, such as Python's faulthandler.
void stay_in_front() noexcept;

// Unblocks SIGBUS. Call it before writing to the mapping: the kernel kills a process if one of its threads faults while
// the signal is blocked.
void allow_on_this_thread() noexcept;

}  // namespace opscope::recording::bus_errors

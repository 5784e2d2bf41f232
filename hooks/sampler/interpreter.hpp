// Where this process's Python keeps its list of threads and its GIL.
//
// The places differ between builds of one version. So they are not in a table, but found by searching the interpreter's
// structures for values that the calling thread knows: its own thread state, its ids, and that it holds the GIL.
#pragma once

#include <cstdint>

#include "hooks/python/frames.hpp"

namespace opscope::hooks::sampler {

// The start of CPython's GIL. Its mutexes and condition variables follow.
struct Gil {
  static constexpr uintptr_t kWholeSize = 224;

  uint64_t interval_us;
  uintptr_t last_holder;
  int32_t locked;
  uint64_t switches;
};

struct Interpreter {
  static constexpr uintptr_t kNextThread = 8;  // In a thread state.

  const python::Layout& layout;
  uintptr_t code_type;
  uintptr_t gil;
  uintptr_t first_thread;    // The address of the pointer to the newest thread state.
  uintptr_t pthread_offset;  // Of the pthread_t, in a thread state.
  uintptr_t tid_offset;      // Of the kernel's thread id, in what a pthread_t points to.
  // Whether those two addresses are static variables, which can be read without a system call. The second is from 3.11.
  bool is_gil_static;
  bool is_list_static;
};

// Lets the sampler read Python stacks, for the life of the process and its forks. Needs the GIL, and adopt_layout()
// must have succeeded. Throws if the system forbids the reads, or if a place is not found.
void adopt_interpreter(uint64_t switch_interval_us);
// Returns null until adopt_interpreter() has succeeded. Any thread may call it.
const Interpreter* interpreter() noexcept;

}  // namespace opscope::hooks::sampler

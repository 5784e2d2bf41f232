// Asks the kernel what one thread of this process is doing.
//
// A blocked thread's system call says what it waits for. For a thread that could run, the kernel does not say whether
// it has a core at this moment, and the sampler's own wake-up may just have taken that core. So the time that it waited
// for a core comes from the scheduler's running total.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "hooks/sampler/kernel_file.hpp"
#include "recording/format/sample_records.hpp"

namespace opscope::hooks::sampler {

class KernelThread {
 public:
  explicit KernelThread(uint32_t tid);

  uint32_t tid() const { return tid_; }
  // The thread's CPU time so far, or nothing if the thread has ended.
  std::optional<int64_t> cpu_ns() const;
  // Returns kRunning for any thread that could run. `gil` is the GIL's address, or 0.
  recording::ThreadState state(uintptr_t gil);
  // For a thread that could run: how much of the last `elapsed_ns` to count as waiting for a core. It ran for `ran_ns`.
  int64_t core_wait_ns(int64_t elapsed_ns, int64_t ran_ns);
  // Forgets the waits so far, after a time without samples.
  void forget_core_waits() { counted_wait_ns_.reset(); }
  // The name that the job gave the thread, or else the kernel's.
  std::string name() const;
  void close_files();

 private:
  uint32_t tid_;
  KernelFile system_call_;
  KernelFile status_;
  KernelFile scheduler_;
  std::optional<int64_t> counted_wait_ns_;
};

}  // namespace opscope::hooks::sampler

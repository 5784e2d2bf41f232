// Takes one sample of every thread of this process: its state, and its Python stack if it has one.
//
// A thread whose CPU clock has not moved is where it was, so only its clock is read. A thread that stays blocked for a
// while becomes *dormant*. If several are dormant, their clocks are read only when the process has used CPU time that
// the other threads do not account for. Hundreds of idle threads thus cost one system call.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "hooks/sampler/kernel_thread.hpp"
#include "hooks/sampler/sample_writer.hpp"

namespace opscope::hooks::sampler {

class ThreadSampler {
 public:
  void sample(int64_t now_ns);
  void skip() { writer_.skip(recording::read_ticks()); }
  void pause();

 private:
  struct Thread {
    explicit Thread(uint32_t tid) : kernel(tid) { sample.tid = tid; }

    KernelThread kernel;
    ThreadSample sample;
    int64_t cpu_ns = -1;
    int64_t ran_ns = 0;  // Since the previous sample.
    int64_t moved_at_ns = 0;
    int64_t named_at_ns = 0;
    int64_t name_period_ns = 0;
    uint64_t polled_in = 0;
    bool is_awake = false;
    bool is_opscopes = false;
    bool has_ended = false;
  };

  Thread& thread_with(uint32_t tid);
  void wake(Thread& thread);
  void list_kernel_threads();
  void list_python_threads(const Interpreter& python, uintptr_t newest, bool all);
  Thread* follow_interpreter();
  template <typename T>
  T read_fixed(uintptr_t address, bool is_static);
  bool have_waiters_stayed() const;
  bool has_had_gil(const Thread& thread) const;
  void poll(Thread& thread);
  void poll_dormant_threads();
  void remove_ended_threads();
  void check_name(Thread& thread);
  void examine(Thread& thread, bool have_waiters_stayed);
  void let_idle_threads_rest();

  KernelFile folder_{"/proc/self/task"};
  std::map<uint32_t, Thread> threads_;
  std::vector<Thread*> awake_;
  std::vector<ThreadSample*> all_samples_;  // Without opscope's own threads.
  std::vector<ThreadSample*> examined_;
  std::unordered_map<uintptr_t, uint32_t> tids_;  // By Python's thread state.
  bool threads_have_changed_ = false;
  bool any_has_ended_ = false;

  MemorySnapshot memory_;
  std::vector<uintptr_t> interpreter_blocks_;
  std::optional<StackReader> stacks_;
  uintptr_t newest_state_ = 0;
  uintptr_t last_holder_ = 0;
  uint64_t gil_switches_ = 0;
  uint64_t new_gil_switches_ = 0;  // Since the previous sample.
  bool needs_python_list_ = false;
  int64_t listed_python_at_ns_ = 0;
  SampleWriter writer_;

  uint64_t round_ = 0;
  int64_t now_ns_ = 0;
  int64_t elapsed_ns_ = 0;  // Since the previous sample, or 0 after a pause.
  bool is_paused_ = true;
  int64_t counted_at_ns_ = 0;
  int64_t polled_all_at_ns_ = 0;
  int64_t threads_cpu_ns_ = 0;  // The sum of all the progress that poll() has seen.
  int64_t other_cpu_ns_ = 0;    // The rest of the process's CPU time, when all threads were last polled.
};

}  // namespace opscope::hooks::sampler

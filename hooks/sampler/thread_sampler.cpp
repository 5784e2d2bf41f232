#include "hooks/sampler/thread_sampler.hpp"

#include <algorithm>
#include <utility>

#include "base/monotonic_clock.hpp"

namespace opscope::hooks::sampler {
namespace {

using recording::ThreadState;

constexpr int64_t kListPeriodNs = 100'000'000;
constexpr int64_t kDormantAfterNs = 300'000'000;
constexpr int64_t kPollAllPeriodNs = 1'000'000'000;
constexpr int64_t kUnaccountedCpuNs = 150'000;
constexpr int64_t kMinTurnNs = 500'000;
constexpr size_t kFewDormantThreads = 2;
constexpr size_t kMaxPythonThreads = 1 << 16;

}  // namespace

ThreadSampler::Thread& ThreadSampler::thread_with(uint32_t tid) {
  const auto [entry, is_new] = threads_.try_emplace(tid, tid);
  if (is_new) {
    threads_have_changed_ = true;
    wake(entry->second);
  }
  return entry->second;
}

void ThreadSampler::wake(Thread& thread) {
  thread.moved_at_ns = now_ns_;
  if (!std::exchange(thread.is_awake, true)) awake_.push_back(&thread);
}

void ThreadSampler::list_kernel_threads() {
  counted_at_ns_ = now_ns_;
  if (folder_.count_folders() == threads_.size() && !threads_.empty()) return;
  const size_t before = threads_.size();
  for (const uint32_t tid : folder_.list_numbers()) thread_with(tid);
  needs_python_list_ = needs_python_list_ || threads_.size() > before;
}

// Python puts new threads at the front of its list. So unless `all` is set, the walk ends at the first known thread.
void ThreadSampler::list_python_threads(const Interpreter& python, uintptr_t newest, bool all) {
  uintptr_t state = newest;
  for (size_t count = 0; state != 0 && count < kMaxPythonThreads; ++count) {
    memory_.take({});
    const auto pthread = memory_.read<uintptr_t>(state + python.pthread_offset);
    const auto next = memory_.read<uintptr_t>(state + Interpreter::kNextThread);
    if (memory_.failed()) return;
    const auto tid = pthread != 0 ? memory_.read<uint32_t>(pthread + python.tid_offset) : 0;
    if (tid != 0 && KernelThread(tid).cpu_ns()) {
      Thread& thread = thread_with(tid);
      PythonStack& stack = thread.sample.stack;
      if (stack.thread_state == state && !all) return;
      // Until a new thread runs, its state names the thread that started it. That thread's own state is older, and so
      // comes later in the list.
      if (stack.thread_state != state && (stack.thread_state == 0 || all)) {
        tids_.erase(stack.thread_state);
        tids_[state] = tid;
        stack.thread_state = state;
        stack.pthread = pthread;
        thread.cpu_ns = -1;
        wake(thread);
      }
    }
    state = next;
  }
}

template <typename T>
T ThreadSampler::read_fixed(uintptr_t address, bool is_static) {
  return is_static ? __atomic_load_n(&python::field_at<T>(address), __ATOMIC_RELAXED) : memory_.read<T>(address);
}

// Finds Python's new threads, and returns the thread that holds the GIL, if one does.
ThreadSampler::Thread* ThreadSampler::follow_interpreter() {
  const Interpreter* python = interpreter();
  if (python == nullptr) return nullptr;
  const bool is_first = !stacks_;
  if (is_first) stacks_.emplace(*python);
  memory_.take(interpreter_blocks_);
  const auto newest = read_fixed<uintptr_t>(python->first_thread, python->is_list_static);
  const auto last_holder = last_holder_ =
      read_fixed<uintptr_t>(python->gil + offsetof(Gil, last_holder), python->is_gil_static);
  const bool is_locked = read_fixed<int32_t>(python->gil + offsetof(Gil, locked), python->is_gil_static) == 1;
  const auto switches = read_fixed<uint64_t>(python->gil + offsetof(Gil, switches), python->is_gil_static);
  new_gil_switches_ = switches - std::exchange(gil_switches_, switches);
  memory_.list_blocks(interpreter_blocks_);

  const auto holder = [&]() -> Thread* {
    const auto tid = tids_.find(last_holder);
    const auto thread = tid != tids_.end() ? threads_.find(tid->second) : threads_.end();
    const bool is_current = thread != threads_.end() && thread->second.sample.stack.thread_state == last_holder;
    return is_current ? &thread->second : nullptr;
  };
  const bool has_new = std::exchange(newest_state_, newest) != newest || std::exchange(needs_python_list_, false);
  if (has_new && !is_first) list_python_threads(*python, newest, false);
  if (is_first || (is_locked && holder() == nullptr && now_ns_ - listed_python_at_ns_ >= kListPeriodNs)) {
    listed_python_at_ns_ = now_ns_;
    list_python_threads(*python, newest, true);
  }
  if (!is_locked || holder() == nullptr) return nullptr;
  wake(*holder());
  return holder();
}

void ThreadSampler::poll(Thread& thread) {
  if (std::exchange(thread.polled_in, round_) == round_) return;
  const std::optional<int64_t> cpu_ns = thread.kernel.cpu_ns();
  if (!cpu_ns) return void(thread.has_ended = any_has_ended_ = true);
  const int64_t before_ns = std::exchange(thread.cpu_ns, *cpu_ns);
  // A thread that is seen for the first time counts as having run all along.
  thread.ran_ns = before_ns < 0 ? std::max<int64_t>(elapsed_ns_, 1) : *cpu_ns - before_ns;
  if (before_ns >= 0) threads_cpu_ns_ += thread.ran_ns;
  if (thread.ran_ns != 0) wake(thread);
}

void ThreadSampler::poll_dormant_threads() {
  const bool are_few = threads_.size() - awake_.size() <= kFewDormantThreads;
  const int64_t process_ns = are_few ? 0 : clock_ns(CLOCK_PROCESS_CPUTIME_ID);
  if (!are_few && process_ns - threads_cpu_ns_ - other_cpu_ns_ < kUnaccountedCpuNs &&
      now_ns_ - polled_all_at_ns_ < kPollAllPeriodNs) {
    return;
  }
  for (auto& [tid, thread] : threads_) poll(thread);
  polled_all_at_ns_ = now_ns_;
  other_cpu_ns_ = process_ns - threads_cpu_ns_;
}

void ThreadSampler::remove_ended_threads() {
  if (!std::exchange(any_has_ended_, false)) return;
  std::erase_if(awake_, [](const Thread* thread) { return thread->has_ended; });
  std::erase_if(threads_, [&](const auto& entry) {
    if (entry.second.has_ended) writer_.end_thread(entry.second.sample);
    return entry.second.has_ended;
  });
  std::erase_if(tids_, [&](const auto& entry) { return !threads_.contains(entry.second); });
  // A new thread may have taken the place of the ended one, with a state at the same address.
  threads_have_changed_ = needs_python_list_ = true;
}

// A thread gets its name just after it starts, so the name is checked often at first.
void ThreadSampler::check_name(Thread& thread) {
  constexpr int64_t kMaxNamePeriodNs = 4'000'000'000;
  if (now_ns_ - thread.named_at_ns < thread.name_period_ns) return;
  thread.named_at_ns = now_ns_;
  thread.name_period_ns = std::clamp(4 * thread.name_period_ns, int64_t{5'000'000}, kMaxNamePeriodNs);
  std::string name = thread.kernel.name();
  if (name.empty() || name == thread.sample.name) return;
  if (name.starts_with("opscope-") && thread.sample.stack.thread_state == 0) {
    writer_.end_thread(thread.sample);
    thread.is_opscopes = threads_have_changed_ = true;
  }
  thread.sample.name = std::move(name);
  thread.sample.is_renamed = true;
}

// A thread that waits for the GIL wakes every few milliseconds to ask for it, which takes far less CPU time than this.
bool ThreadSampler::has_had_gil(const Thread& thread) const {
  return thread.sample.stack.thread_state == last_holder_ ||
         thread.ran_ns >= std::max<int64_t>(kMinTurnNs, elapsed_ns_ / 20);
}

// Whether the waiters that clearly had a turn account for every switch of the GIL. If so, the others have not moved.
bool ThreadSampler::have_waiters_stayed() const {
  const auto turns = std::ranges::count_if(awake_, [&](const Thread* thread) {
    return thread->sample.state == ThreadState::kWaitingForGil && has_had_gil(*thread);
  });
  return elapsed_ns_ != 0 && static_cast<uint64_t>(turns) >= new_gil_switches_;
}

void ThreadSampler::examine(Thread& thread, bool have_waiters_stayed) {
  ThreadSample& sample = thread.sample;
  sample.core_wait_ns = 0;
  const bool waits = sample.state != ThreadState::kRunning && sample.state != ThreadState::kUnknown;
  if (thread.is_opscopes || (thread.ran_ns == 0 && waits && !sample.stack.was_torn)) return;
  if (have_waiters_stayed && sample.state == ThreadState::kWaitingForGil && !has_had_gil(thread)) return;
  check_name(thread);
  if (thread.is_opscopes) return;
  const bool has_run_throughout =
      sample.state == ThreadState::kRunning && elapsed_ns_ != 0 && thread.ran_ns > elapsed_ns_ / 100 * 97;
  if (!has_run_throughout) sample.state = thread.kernel.state(stacks_ ? interpreter()->gil : 0);
  if (elapsed_ns_ == 0) thread.kernel.forget_core_waits();
  if (sample.state == ThreadState::kRunning)
    sample.core_wait_ns = thread.kernel.core_wait_ns(elapsed_ns_, thread.ran_ns);
  examined_.push_back(&sample);
}

void ThreadSampler::let_idle_threads_rest() {
  std::erase_if(awake_, [&](Thread* thread) {
    const bool is_idle = thread->is_opscopes || recording::is_blocked(thread->sample.state);
    if (!is_idle || now_ns_ - thread->moved_at_ns < kDormantAfterNs) return false;
    thread->kernel.close_files();
    thread->is_awake = false;
    return true;
  });
}

void ThreadSampler::sample(int64_t now_ns) {
  elapsed_ns_ = std::exchange(is_paused_, false) ? 0 : now_ns - now_ns_;
  now_ns_ = now_ns;
  ++round_;
  if (now_ns - counted_at_ns_ >= kListPeriodNs) list_kernel_threads();
  Thread* holder = follow_interpreter();
  for (Thread* thread : awake_) poll(*thread);
  poll_dormant_threads();
  if (holder != nullptr && holder->has_ended) holder = nullptr;
  remove_ended_threads();

  examined_.clear();
  const bool waiters_stayed = have_waiters_stayed();
  for (Thread* thread : awake_) examine(*thread, waiters_stayed);
  // The reader joins a stack with the operator that was open at the sample's time, so the time is read just before.
  const recording::Ticks ticks = recording::read_ticks();
  uint64_t torn = 0;
  for (ThreadSample* sample : examined_) {
    if (!stacks_ || (sample->stack.thread_state == 0 && sample->stack.frames.empty())) continue;
    const StackReader::Result result = stacks_->read(sample->stack);
    sample->unchanged_frames = std::min(sample->unchanged_frames, result.unchanged_frames);
    sample->stack.was_torn = result.is_torn;
    torn += result.is_torn ? 1 : 0;
  }

  if (std::exchange(threads_have_changed_, false)) {
    all_samples_.clear();
    for (auto& [tid, thread] : threads_) {
      if (!thread.is_opscopes) all_samples_.push_back(&thread.sample);
    }
  }
  // The holder of the GIL matters only to a thread that waits for it.
  const bool is_awaited = std::ranges::any_of(
      awake_, [](const Thread* thread) { return thread->sample.state == ThreadState::kWaitingForGil; });
  writer_.write({ticks, examined_, all_samples_, is_awaited && holder != nullptr ? &holder->sample : nullptr, torn});
  let_idle_threads_rest();
}

void ThreadSampler::pause() {
  if (!std::exchange(is_paused_, true)) writer_.pause();
}

}  // namespace opscope::hooks::sampler

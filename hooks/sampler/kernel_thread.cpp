#include "hooks/sampler/kernel_thread.hpp"

#include <fmt/format.h>
#include <sys/syscall.h>

#include <algorithm>
#include <ctime>

#include "hooks/sampler/interpreter.hpp"
#include "recording/write/thread_names.hpp"

namespace opscope::hooks::sampler {
namespace {

using recording::ThreadState;

// How far the count of a thread's waits may lag behind the kernel's total.
constexpr int64_t kMaxUncountedWaitNs = 200'000'000;

std::string thread_file(uint32_t tid, const char* name) { return fmt::format("/proc/self/task/{}/{}", tid, name); }

ThreadState state_in_call(uint64_t call, uint64_t first_argument, uintptr_t gil) {
  switch (call) {
    case SYS_futex:
      return gil != 0 && first_argument - gil < Gil::kWholeSize ? ThreadState::kWaitingForGil
                                                                : ThreadState::kWaitingForLock;
    case SYS_flock:
    case SYS_fcntl:
    case SYS_semop:
    case SYS_semtimedop:
      return ThreadState::kWaitingForLock;
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
      return ThreadState::kSleeping;
#ifdef SYS_select
    case SYS_select:
#endif
    case SYS_pselect6:  // Before 3.11, time.sleep() selects among no descriptors.
      return first_argument == 0 ? ThreadState::kSleeping : ThreadState::kWaitingForIo;
#ifdef SYS_poll
    case SYS_poll:
    case SYS_epoll_wait:
#endif
    case SYS_ppoll:
    case SYS_epoll_pwait:
    case SYS_read:
    case SYS_readv:
    case SYS_write:
    case SYS_writev:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_accept:
    case SYS_accept4:
    case SYS_connect:
      return ThreadState::kWaitingForIo;
#ifdef SYS_vfork
    case SYS_vfork:
#endif
    case SYS_wait4:
    case SYS_waitid:
      return ThreadState::kWaitingForChild;
    case SYS_fsync:
    case SYS_fdatasync:
    case SYS_msync:
    case SYS_sync:
    case SYS_pread64:
    case SYS_pwrite64:
    case SYS_openat:
    case SYS_newfstatat:
    case SYS_getdents64:
      return ThreadState::kWaitingForDisk;
    default:
      return ThreadState::kBlocked;
  }
}

}  // namespace

KernelThread::KernelThread(uint32_t tid)
    : tid_(tid),
      system_call_(thread_file(tid, "syscall")),
      status_(thread_file(tid, "stat")),
      scheduler_(thread_file(tid, "schedstat")) {}

std::optional<int64_t> KernelThread::cpu_ns() const {
  constexpr uint32_t kThreadCpuClock = 6;  // How Linux numbers the CPU clock of a thread.
  timespec time{};
  if (clock_gettime(static_cast<clockid_t>(~tid_ << 3 | kThreadCpuClock), &time) != 0) return std::nullopt;
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

ThreadState KernelThread::state(uintptr_t gil) {
  if (const std::string_view call = system_call_.read(); !call.empty()) {
    if (call.starts_with("running")) return ThreadState::kRunning;
    if (call.starts_with('-')) return ThreadState::kBlocked;  // In a page fault, or stopped.
    const auto numbers = numbers_in(call);
    return state_in_call(numbers[0], numbers[1], gil);
  }
  // A process that has changed its user may not read that file, and a sandbox may lack it.
  const std::string_view status = status_.read();
  const size_t name_end = status.rfind(") ");
  if (name_end == std::string_view::npos) return ThreadState::kUnknown;
  return status.substr(name_end + 2).starts_with('R') ? ThreadState::kRunning : ThreadState::kBlocked;
}

// The kernel adds a wait to its total only when the wait ends. A thread that has not run at all is therefore counted in
// advance, and the total catches up later.
int64_t KernelThread::core_wait_ns(int64_t elapsed_ns, int64_t ran_ns) {
  constexpr int64_t kNotWorthAskingNs = 500'000;
  const int64_t off_core_ns = elapsed_ns - ran_ns;
  if (counted_wait_ns_ && off_core_ns < kNotWorthAskingNs && ran_ns > 0) return 0;
  const auto total_ns = static_cast<int64_t>(numbers_in(scheduler_.read())[1]);
  const int64_t counted_ns = std::max(counted_wait_ns_.value_or(total_ns), total_ns - elapsed_ns - kMaxUncountedWaitNs);
  const int64_t wait_ns = ran_ns == 0 ? elapsed_ns : std::clamp<int64_t>(total_ns - counted_ns, 0, elapsed_ns);
  counted_wait_ns_ = counted_ns + wait_ns;
  return wait_ns;
}

std::string KernelThread::name() const {
  if (auto given = recording::ThreadNames::instance().given_name_of(tid_)) return *given;
  const std::string_view name = KernelFile(thread_file(tid_, "comm")).read();
  return std::string(name.substr(0, name.size() - (name.ends_with('\n') ? 1 : 0)));
}

void KernelThread::close_files() {
  for (KernelFile* file : {&system_call_, &status_, &scheduler_}) file->close();
}

}  // namespace opscope::hooks::sampler

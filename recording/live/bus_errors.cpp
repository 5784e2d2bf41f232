#include "recording/live/bus_errors.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <utility>

#include "recording/format/clock.hpp"

namespace opscope::recording::bus_errors {
namespace {

using Action = struct sigaction;
using SignalHandler = void (*)(int, siginfo_t*, void*);

// A handler that the job installs over ours may pass signals on to ours. If we then install ours over the job's again,
// a signal would go round between the two for ever. So each of our positions in the chain of handlers has its own entry
// point, which passes signals on to the handler that it displaced.
constexpr size_t kPlaces = 8;
std::array<Action, kPlaces> displaced{};
size_t places_used = 0;

// The release store of `watched` publishes the other variables of this group.
std::atomic<char*> watched{nullptr};
std::atomic<size_t> watched_size{0};
std::atomic<int> watched_file{-1};
std::atomic<size_t> watched_file_size{0};
std::atomic<uint64_t*> watched_canary{nullptr};
std::atomic<uint64_t> watched_canary_value{0};
std::atomic<pid_t> watcher{0};  // A forked child has no such mapping, and may use its addresses for another.

// Until this time, a SIGBUS that another handler raises again may come from damage that is already repaired. The value
// publishes nothing, so relaxed order is enough.
std::atomic<int64_t> faults_expected_until_ns{0};
constexpr int64_t kTimeInOtherHandlerNs = 10'000'000'000;

bool is_truncated() {
  struct stat status {};
  if (fstat(watched_file.load(std::memory_order_relaxed), &status) != 0) return false;
  return static_cast<size_t>(status.st_size) < watched_file_size.load(std::memory_order_relaxed) ||
         std::atomic_ref(*watched_canary.load(std::memory_order_relaxed)).load(std::memory_order_relaxed) !=
             watched_canary_value.load(std::memory_order_relaxed);
}

// Returns true if the signal is due to the live file, and the faulting access can be retried.
bool try_repair(const siginfo_t& info) {
  char* mapping = watched.load(std::memory_order_acquire);
  const size_t size = watched_size.load(std::memory_order_relaxed);
  if (mapping == nullptr || watcher.load(std::memory_order_relaxed) != getpid()) return false;
  if (info.si_code <= 0) {
    // A handler in front of ours may have received the fault and raised the signal again, which loses the address.
    // Returning retries the access. If the access still faults, the new signal has an address that tells whose fault it
    // is.
    return info.si_code == SI_TKILL && info.si_pid == getpid() &&
           (is_truncated() || monotonic_ns() < faults_expected_until_ns.load(std::memory_order_relaxed));
  }
  if (reinterpret_cast<uintptr_t>(info.si_addr) - reinterpret_cast<uintptr_t>(mapping) >= size) return false;
  note_damage();
  return mmap(mapping, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0) !=
         MAP_FAILED;
}

void pass_on(const Action& next, siginfo_t* info, void* context) {
  const bool is_fault = info->si_code > 0 && info->si_code != BUS_MCEERR_AO;
  if (next.sa_handler == SIG_IGN && !is_fault) return;
  const bool has_handler = next.sa_handler != SIG_DFL && next.sa_handler != SIG_IGN;
  if (!has_handler || (static_cast<unsigned>(next.sa_flags) & SA_RESETHAND) != 0) std::signal(SIGBUS, SIG_DFL);
  if (!has_handler) {
    if (!is_fault) raise(SIGBUS);  // A real fault recurs on return, so a core file shows where it was.
  } else if ((next.sa_flags & SA_SIGINFO) != 0) {
    next.sa_sigaction(SIGBUS, info, context);
  } else {
    next.sa_handler(SIGBUS);
  }
}

template <size_t kPlace>
void on_bus_error(int /*number*/, siginfo_t* info, void* context) {
  const int error = errno;
  const bool repaired = try_repair(*info);
  errno = error;
  if (!repaired) pass_on(displaced[kPlace], info, context);
}

constexpr auto kEntryPoints = []<size_t... kPlace>(std::index_sequence<kPlace...>) {
  return std::array<SignalHandler, kPlaces>{on_bus_error<kPlace>...};
}
(std::make_index_sequence<kPlaces>());

// Returns which of our entry points `action` calls, or kPlaces if the handler is not ours.
size_t place_of(const Action& action) {
  return static_cast<size_t>(std::ranges::find(kEntryPoints, action.sa_sigaction) - kEntryPoints.begin());
}

Action current_action() {
  Action action{};
  sigaction(SIGBUS, nullptr, &action);
  return action;
}

}  // namespace

void note_damage() noexcept {
  faults_expected_until_ns.store(monotonic_ns() + kTimeInOtherHandlerNs, std::memory_order_relaxed);
}

void watch(const Mapping& mapping) noexcept {
  watched_size.store(mapping.memory.size(), std::memory_order_relaxed);
  watched_file.store(mapping.descriptor, std::memory_order_relaxed);
  watched_file_size.store(mapping.file_size, std::memory_order_relaxed);
  watched_canary.store(mapping.canary, std::memory_order_relaxed);
  watched_canary_value.store(mapping.canary_value, std::memory_order_relaxed);
  watcher.store(getpid(), std::memory_order_relaxed);
  watched.store(mapping.memory.data(), std::memory_order_release);
  stay_in_front();
}

void forget() noexcept {
  watched.store(nullptr, std::memory_order_release);
  faults_expected_until_ns.store(0, std::memory_order_relaxed);
  if (const size_t place = place_of(current_action()); place < kPlaces) sigaction(SIGBUS, &displaced[place], nullptr);
}

int watched_descriptor() noexcept {
  return watched.load(std::memory_order_acquire) != nullptr ? watched_file.load(std::memory_order_relaxed) : -1;
}

void stay_in_front() noexcept {
  const Action current = current_action();
  if (watched.load(std::memory_order_relaxed) == nullptr || place_of(current) < kPlaces) return;
  size_t place = 0;
  while (place < places_used && displaced[place].sa_handler != current.sa_handler) ++place;
  if (place == kPlaces) return;
  places_used = std::max(places_used, place + 1);
  displaced[place] = current;
  Action ours = current;  // So that the next handler runs with the mask and the stack that it asked for.
  ours.sa_sigaction = kEntryPoints[place];
  ours.sa_flags = SA_SIGINFO | (current.sa_flags & (SA_ONSTACK | SA_NODEFER | SA_RESTART));
  sigaction(SIGBUS, &ours, nullptr);
}

void allow_on_this_thread() noexcept {
  sigset_t bus_error;
  sigemptyset(&bus_error);
  sigaddset(&bus_error, SIGBUS);
  pthread_sigmask(SIG_UNBLOCK, &bus_error, nullptr);
}

}  // namespace opscope::recording::bus_errors

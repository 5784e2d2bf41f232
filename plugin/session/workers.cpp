#include "plugin/session/workers.hpp"

#include <unistd.h>

#include <atomic>
#include <thread>

#include "base/background_thread.hpp"
#include "base/monotonic_clock.hpp"
#include "hooks/tracks.hpp"
#include "plugin/session/life_cycle.hpp"
#include "recording/write/gate.hpp"

namespace opscope::plugin {
namespace {

constexpr int64_t kBusyCpuNs = 300'000'000;

struct Worker {
  pid_t pid;  // A fork of the worker is not that worker.
  std::string role;
  int64_t cpu_at_entry_ns;
};

// Its release store publishes the object, which never changes or goes away.
std::atomic<const Worker*> entered_worker{nullptr};

const Worker* this_worker() {
  const Worker* worker = entered_worker.load(std::memory_order_acquire);
  return worker != nullptr && worker->pid == getpid() ? worker : nullptr;
}

bool is_pending() { return recording::gate::on_first_use.load(std::memory_order_relaxed) != nullptr; }

// The wake-ups are rare, so that their own CPU time takes hours to make an idle worker look busy.
void start_when_busy() {
  for (int wakes = 0; is_pending() && !is_busy_worker(); ++wakes) {
    std::this_thread::sleep_for(std::chrono::milliseconds(wakes < 50 ? 100 : 1000));
  }
  start_pending();
}

}  // namespace

void enter_worker(const std::string& role, bool starts_at_once) {
  entered_worker.store(new Worker{getpid(), role, clock_ns(CLOCK_PROCESS_CPUTIME_ID)}, std::memory_order_release);
  if (!is_pending()) return hooks::tracks::set_metadata("role", role);
  if (starts_at_once) return start_pending();
  start_background_thread("opscope-start", start_when_busy).detach();
}

std::string worker_role() { return this_worker() != nullptr ? this_worker()->role : ""; }

bool is_busy_worker() {
  const Worker* worker = this_worker();
  return worker != nullptr && clock_ns(CLOCK_PROCESS_CPUTIME_ID) - worker->cpu_at_entry_ns >= kBusyCpuNs;
}

}  // namespace opscope::plugin

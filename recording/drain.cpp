#include "recording/drain.hpp"

#include <pthread.h>

#include <algorithm>
#include <csignal>

#include "recording/failure.hpp"
#include "recording/gate.hpp"
#include "recording/journal.hpp"

namespace opscope::recording {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// Snapshots start close together, so that a run that dies young still knows its tick rate well.
constexpr Clock::duration kFirstSnapshotPeriod = 5ms;
constexpr Clock::duration kSnapshotPeriod = 1s;

// A thread inherits its signal mask. With every signal blocked, ours never runs the job's handlers.
class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

Drain::Drain(ChunkPool& pool, FileWriter& writer) : pool_(pool), writer_(writer) {
  const BlockedSignals blocked;
  thread_ = std::thread([this] { run(); });
}

void Drain::post(std::string_view entries) {
  {
    const std::lock_guard lock(mutex_);
    posted_.append(entries);
  }
  pool_.wake();
}

void Drain::finish(Ticks stopped) noexcept {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    stopped_ = stopped;
  }
  pool_.wake();
  thread_.join();
}

std::optional<Ticks> Drain::take_posts() {
  const std::lock_guard lock(mutex_);
  writer_.add_entries(posted_);
  posted_.clear();
  return stopped_;
}

void Drain::run() noexcept {
  pthread_setname_np(pthread_self(), "opscope-drain");
  std::vector<Chunk*> batch;
  Clock::duration period = kFirstSnapshotPeriod;
  Clock::time_point next_snapshot = Clock::now() + period;
  for (std::optional<Ticks> stopped; !stopped;) {
    try {
      // Every chunk is sealed before `stopped_` is set, so the collection after seeing it is the last.
      stopped = take_posts();
      writer_.write_journal();
      pool_.collect(batch, stopped ? 0s : next_snapshot - Clock::now());
      if (Clock::now() >= next_snapshot) {
        if (gate::is_open()) writer_.add_entries(make_entry(EntryKind::kClock, bytes_of(take_clock_snapshot())));
        period = std::min(period * 4, kSnapshotPeriod);
        next_snapshot = Clock::now() + period;
      }
    } catch (const std::bad_alloc&) {
      std::this_thread::sleep_for(kFirstSnapshotPeriod);
    }
    for (Chunk* chunk : batch) {
      writer_.write_chunk(*chunk);
      pool_.recycle(chunk);
    }
    batch.clear();
    if (stopped) writer_.finish(*stopped);
  }
}

}  // namespace opscope::recording

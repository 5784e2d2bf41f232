#include "recording/store/drain.hpp"

#include <algorithm>

#include "base/background_thread.hpp"
#include "recording/format/journal.hpp"
#include "recording/live/bus_errors.hpp"
#include "recording/write/gate.hpp"

namespace opscope::recording {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// Turns start close together, so that a run that dies young still knows its tick rate well.
constexpr Clock::duration kFirstPeriod = 5ms;
constexpr Clock::duration kPeriod = 1s;

constexpr size_t kPostsWorthWaking = 64 << 10;
constexpr size_t kMaxPosts = 1 << 20;  // Reached only if the disk stalls.

}  // namespace

Drain::Drain(Mode mode, LiveFile& live, ChunkPool& pool, FileWriter& writer)
    : live_(live),
      pool_(pool),
      writer_(writer),
      store_(make_store(mode, live, pool, writer)),
      thread_(start_background_thread("opscope-drain", [this] { run(); })) {}

void Drain::post(std::string_view entries) {
  live_.add_marks(entries, false);
  const std::lock_guard lock(mutex_);
  if (posted_.size() < kMaxPosts) {
    posted_.append(entries);
  } else if (read_struct<EntryHeader>(entries).kind == EntryKind::kStep) {
    ++steps_not_posted_;
  }
  if (posted_.size() > kPostsWorthWaking) pool_.wake();
}

void Drain::finish(const StopEntry& stop, Ending ending) noexcept {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    stop_ = stop;
    ending_ = ending;
  }
  pool_.wake();
  thread_.join();
}

std::optional<StopEntry> Drain::take_turn(bool periodic) {
  std::unique_lock lock(mutex_);
  std::string entries = std::exchange(posted_, {});
  const std::optional<StopEntry> stop = stop_;
  const uint64_t steps_lost = std::exchange(steps_not_posted_, 0);
  lock.unlock();
  writer_.count_lost_steps(steps_lost);

  if (periodic) bus_errors::stay_in_front();
  writer_.mend_live_file();
  if (periodic && gate::is_open()) {
    const std::string clock = make_clock_entry();
    live_.add_marks(clock, true);
    entries += clock;
  }
  if (periodic || stop) writer_.check_health();
  store_->update(entries, periodic);
  if (periodic) writer_.trim_buffers();
  if (stop) store_->finish((stop->flags & kFailed) != 0);
  return stop;
}

void Drain::run() noexcept {
  Clock::duration period = kFirstPeriod;
  Clock::time_point next_periodic = Clock::now() + period;
  std::optional<StopEntry> stop;
  while (!stop) {
    pool_.wait(next_periodic - Clock::now());
    const bool periodic = Clock::now() >= next_periodic;
    if (periodic) {
      period = std::min(period * 4, kPeriod);
      next_periodic = Clock::now() + period;
    }
    try {
      stop = take_turn(periodic);
    } catch (const std::bad_alloc&) {  // The next turn tries again.
    }
  }
  writer_.finish(*stop, ending_);
}

}  // namespace opscope::recording

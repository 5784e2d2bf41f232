#include "hooks/device/events/timer.hpp"

#include <algorithm>
#include <system_error>
#include <thread>
#include <tuple>
#include <utility>

#include "base/background_thread.hpp"
#include "base/failure.hpp"

namespace opscope::hooks {
namespace {

constexpr std::chrono::microseconds kEventPollInterval{4000};
constexpr std::chrono::microseconds kClosingPollInterval{200};
constexpr std::chrono::milliseconds kStuckDriverGrace{500};
// Each failure costs an exception, so after this many in a row the backend is left alone.
constexpr unsigned kMaxBackendFailures = 16;

}  // namespace

std::shared_ptr<EventTimer> EventTimer::start(EventClock& clock) {
  auto timer = std::make_shared<EventTimer>(clock);
  try {
    timer->is_reading_ = true;
    start_background_thread("opscope-events", [timer] { timer->run(); }).detach();
  } catch (const std::system_error&) {
    timer->is_reading_ = false;
  }
  return timer;
}

bool EventTimer::begin(EventPair& pair) {
  std::unique_lock lock(mutex_);
  if (closes_at_) return false;
  const bool is_broken = !is_reading_ || failures_ == kMaxBackendFailures;
  if (is_broken || pairs_in_use_ == kMaxPairs) {
    lock.unlock();
    if (pair.wanted) count_untimed(is_broken ? Untimed::kFailed : Untimed::kNoEvents);
    return false;
  }
  if (!free_.empty()) {
    std::tie(pair.begin, pair.end) = free_.back();
    free_.pop_back();
  }
  ++pairs_in_use_;
  spans_owed_ += pair.wanted;
  pair.serial = ++serial_;
  lock.unlock();

  const EventOutcome outcome = record(pair.stream, &pair.begin);
  if (outcome == EventOutcome::kDone) return true;
  lock.lock();
  free_.emplace_back(pair.begin, pair.end);
  --pairs_in_use_;
  if (closes_at_) return false;
  spans_owed_ -= pair.wanted;
  lock.unlock();
  if (pair.wanted) count_untimed(outcome == EventOutcome::kCapturing ? Untimed::kCaptured : Untimed::kFailed);
  return false;
}

void EventTimer::end(EventPair pair) {
  const EventOutcome outcome = record(pair.stream, &pair.end);
  if (outcome != EventOutcome::kDone) {
    return lose(std::move(pair), outcome == EventOutcome::kCapturing ? Untimed::kCaptured : Untimed::kFailed);
  }
  pair.has_end = true;
  hand_over(std::move(pair), false);
}

void EventTimer::lose(EventPair pair, Untimed cause) {
  if (hand_over(std::move(pair), true)) count_untimed(cause);
}

bool EventTimer::hand_over(EventPair pair, bool without_span) {
  std::unique_lock lock(mutex_);
  if (closes_at_) {
    const bool is_safe = !exiting_;
    lock.unlock();
    if (is_safe) destroy(pair);
    return false;
  }
  if (without_span) spans_owed_ -= std::exchange(pair.wanted, false);
  ended_.push_back(std::move(pair));
  if (std::exchange(is_asleep_, false)) wake_reader_.notify_one();
  return true;
}

EventOutcome EventTimer::record(int64_t stream, void** event) {
  const EventOutcome outcome = clock_.backend().record(clock_.place(), stream, event);
  if (outcome == EventOutcome::kFailed) note_failure();
  if (outcome == EventOutcome::kCapturing) {
    const std::lock_guard lock(mutex_);
    captured_stream_ = stream;
  }
  return outcome;
}

void EventTimer::note_failure() {
  std::unique_lock lock(mutex_);
  failures_ = std::min(failures_ + 1, kMaxBackendFailures);
  lock.unlock();
  if (!clock_.is_first_failure()) return;
  const std::string_view why = clock_.backend().failure();
  warn(fmt::format("{}: cannot time operators ({}), so they count as dropped; set device=off to skip device timing",
                   clock_.device_name(), why.empty() ? "its events give impossible times" : why));
}

void EventTimer::destroy(const EventPair& pair) const {
  clock_.backend().destroy(clock_.place(), pair.begin);
  clock_.backend().destroy(clock_.place(), pair.end);
}

void EventTimer::follow_current_stream() {
  EventPair pair{.wanted = false};
  if (clock_.backend().current_stream(clock_.place(), &pair.stream) == EventOutcome::kDone && begin(pair)) {
    hand_over(std::move(pair), true);
  }
}

void EventTimer::wait_until_idle(Deadline deadline) {
  std::unique_lock lock(mutex_);
  round_ended_.wait_until(lock, deadline, [&] { return pairs_in_use_ == 0 || !is_reading_; });
}

void EventTimer::flush(Deadline deadline) {
  std::unique_lock lock(mutex_);
  const uint64_t asked = ++flushes_asked_;
  wake_reader_.notify_one();
  round_ended_.wait_until(lock, deadline, [&] { return flushes_done_ >= asked || !is_reading_; });
}

void EventTimer::close(Deadline deadline, bool exiting) {
  const std::lock_guard lock(mutex_);
  closes_at_ = deadline;
  exiting_ = exiting;
  wake_reader_.notify_one();
}

void EventTimer::finish() {
  std::unique_lock lock(mutex_);
  const Deadline deadline = closes_at_.value_or(Deadline{});
  round_ended_.wait_until(lock, deadline + kStuckDriverGrace, [&] { return !is_reading_; });
  is_finished_ = true;
  const size_t left = spans_owed_;
  const bool is_broken = failures_ == kMaxBackendFailures;
  lock.unlock();
  count_untimed(is_broken ? Untimed::kFailed : Untimed::kUnfinished, left);
  if (left > 0 && std::chrono::steady_clock::now() >= deadline) {
    warn(fmt::format("{} did not finish its work in time; operators left without device time: {}", clock_.device_name(),
                     left));
  }
}

void EventTimer::run() noexcept {
  bool has_clock = false;
  try {
    EventReader reader(clock_);
    for (has_clock = clock_.claim(); !has_clock && !begin_round(reader).is_too_late; has_clock = clock_.claim()) {
      std::this_thread::sleep_for(kEventPollInterval);
    }
    if (has_clock) {
      read_until_closed(reader);
      free_events(reader);
    }
  } catch (const std::exception&) {  // Memory ran out. finish() counts what is left.
  }
  if (has_clock) clock_.release();
  const std::lock_guard lock(mutex_);
  is_reading_ = false;
  round_ended_.notify_all();
}

void EventTimer::read_until_closed(EventReader& reader) {
  bool relaxed = false;
  if (clock_.backend().adopt_thread(clock_.place(), &relaxed) != EventOutcome::kDone || !clock_.restart()) {
    return note_failure();
  }
  for (Round round = begin_round(reader); !round.is_too_late; round = begin_round(reader)) {
    const bool must_keep_quiet =
        !relaxed && round.captured_stream && clock_.backend().is_capturing(clock_.place(), *round.captured_stream);
    if (!must_keep_quiet && !read_round(reader, round.is_awaited)) note_failure();
    if (round.is_closing && reader.is_empty()) return;
    // A span's time is most accurate between two bases, so the thread stays awake until it has taken the next base.
    end_round(round, reader.is_empty() && !clock_.has_read());
  }
}

EventTimer::Round EventTimer::begin_round(EventReader& reader) {
  std::unique_lock lock(mutex_);
  std::vector<EventPair> ended = std::exchange(ended_, {});
  const Round round{
      .flushes = flushes_asked_,
      .is_closing = closes_at_.has_value(),
      .is_awaited = closes_at_ || flushes_asked_ != flushes_done_,
      .is_too_late = failures_ == kMaxBackendFailures || (closes_at_ && std::chrono::steady_clock::now() > *closes_at_),
      .captured_stream = captured_stream_};
  lock.unlock();
  for (EventPair& pair : ended) reader.add(std::move(pair));
  return round;
}

bool EventTimer::read_round(EventReader& reader, bool is_awaited) {
  using RenewWhen = EventClock::RenewWhen;
  if (reader.is_empty() && !clock_.has_read()) return true;
  if (!clock_.renew(RenewWhen::kIfDue)) return false;
  if (!clock_.is_fresh()) return true;
  if (!settle(reader.collect())) return false;
  return !reader.is_empty() || !clock_.has_read() ||
         clock_.renew(is_awaited ? RenewWhen::kNow : RenewWhen::kDeviceIsIdle);
}

bool EventTimer::settle(const std::vector<EventPair>& done) {
  std::unique_lock lock(mutex_);
  size_t failed = 0;
  for (const EventPair& pair : done) {
    free_.emplace_back(pair.begin, pair.end);
    spans_owed_ -= pair.wanted;
    failed += pair.wanted && !pair.span;
    if (pair.span) failures_ = 0;
  }
  pairs_in_use_ -= done.size();
  if (is_finished_) return true;  // They have been counted as lost.
  lock.unlock();
  for (const EventPair& pair : done) pair.write();
  count_untimed(Untimed::kFailed, failed);
  return failed == 0;
}

void EventTimer::end_round(const Round& round, bool may_sleep) {
  std::unique_lock lock(mutex_);
  flushes_done_ = round.flushes;
  round_ended_.notify_all();
  const auto is_called = [&] { return flushes_asked_ != flushes_done_ || closes_at_.has_value() != round.is_closing; };
  is_asleep_ = may_sleep && ended_.empty();
  wake_reader_.wait(lock, [&] { return !is_asleep_ || is_called(); });
  is_asleep_ = false;
  wake_reader_.wait_for(lock, round.is_closing ? kClosingPollInterval : kEventPollInterval, is_called);
}

void EventTimer::free_events(EventReader& reader) {
  std::unique_lock lock(mutex_);
  if (exiting_) return;
  const auto spare = std::exchange(free_, {});
  lock.unlock();
  for (const auto& [begin, end] : spare) destroy({.begin = begin, .end = end});
  for (const EventPair& pair : reader.give_up()) destroy(pair);
}

}  // namespace opscope::hooks

// Times operators on one device, from an enable to the next disable. It has a bounded pool of events, and a background
// thread that reads the finished ones.
//
// Any thread may call it. Its lock is never held across a call of the backend, so a driver that hangs blocks only the
// thread that called it. If that is the background thread, the stop goes on without it.
#pragma once

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "hooks/device/events/losses.hpp"
#include "hooks/device/events/reader.hpp"

namespace opscope::hooks {

class EventTimer {
 public:
  using Deadline = std::chrono::steady_clock::time_point;
  static constexpr size_t kMaxPairs = 16384;

  static std::shared_ptr<EventTimer> start(EventClock& clock);
  explicit EventTimer(EventClock& clock) : clock_(clock) {}

  // Records the first event of a pair that describes an operator. If it cannot, it counts the loss and returns false.
  bool begin(EventPair& pair);
  // Every pair for which begin() succeeded must be passed to one of these.
  void end(EventPair pair);
  void lose(EventPair pair, Untimed cause);

  // Makes wait_until_idle() also wait for the work that the calling thread has queued on its current stream.
  void follow_current_stream();
  void wait_until_idle(Deadline deadline);
  // Waits until the pairs that the device has finished are written.
  void flush(Deadline deadline);

  // Stops accepting pairs. The background thread reads the remaining pairs until the deadline.
  void close(Deadline deadline, bool exiting);
  // Call this after close(). Waits for the background thread, and counts the unread pairs as lost.
  void finish();

 private:
  struct Round {
    uint64_t flushes;
    bool is_closing;
    bool is_awaited;
    bool is_too_late;
    std::optional<int64_t> captured_stream;
  };

  EventOutcome record(int64_t stream, void** event);
  void note_failure();
  // Queues a pair for the background thread. Returns false if the timer is closed; finish() then counts the pair as
  // lost.
  bool hand_over(EventPair pair, bool without_span);
  void destroy(const EventPair& pair) const;

  // These run on the background thread.
  void run() noexcept;
  void read_until_closed(EventReader& reader);
  Round begin_round(EventReader& reader);
  bool read_round(EventReader& reader, bool is_awaited);
  bool settle(const std::vector<EventPair>& done);
  void end_round(const Round& round, bool may_sleep);
  void free_events(EventReader& reader);

  EventClock& clock_;
  std::mutex mutex_;  // Guards the members below.
  std::condition_variable wake_reader_;
  std::condition_variable round_ended_;
  std::vector<std::pair<void*, void*>> free_;
  std::vector<EventPair> ended_;
  size_t pairs_in_use_ = 0;
  size_t spans_owed_ = 0;  // Spans that have begun, and are neither written nor counted as lost.
  uint64_t serial_ = 0;
  uint64_t flushes_asked_ = 0;
  uint64_t flushes_done_ = 0;
  unsigned failures_ = 0;                   // The backend's failures since a span was last read.
  std::optional<int64_t> captured_stream_;  // The latest stream that was found to be in a capture.
  std::optional<Deadline> closes_at_;
  bool is_reading_ = false;
  bool is_asleep_ = false;
  bool is_finished_ = false;
  bool exiting_ = false;
};

}  // namespace opscope::hooks

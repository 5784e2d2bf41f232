// Turns one device's finished pairs of events into spans. It belongs to that device's background thread.
#pragma once

#include <deque>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "hooks/device/events/clock.hpp"

namespace opscope::hooks {

// The events around one operator on one stream.
struct EventPair {
  void* begin = nullptr;
  void* end = nullptr;
  bool has_end = false;  // If not, `end` is a spare.
  bool wanted = true;    // If not, it only waits for its events to be free again.
  int64_t stream = 0;
  uint64_t serial = 0;
  uint64_t outer_serial = 0;  // Of the pair around it on the same stream, or 0.
  std::string name{};
  uint32_t tid = 0;
  recording::Ticks launched = 0;
  std::optional<tracks::Span> span{};  // Once it has been read. It lacks the name, which moves with the pair.

  void write() const;
};

class EventReader {
 public:
  explicit EventReader(EventClock& clock) : clock_(clock) {}

  // An inner pair comes before the one around it.
  void add(EventPair pair);
  bool is_empty() const { return waiting_ == 0; }

  // Takes out those that have finished. A wanted pair without a span met an error.
  std::vector<EventPair> collect();
  std::vector<EventPair> give_up();

 private:
  struct Stream {
    tracks::NameId track = 0;
    std::deque<EventPair> pairs;
    int64_t last_end_ns = std::numeric_limits<int64_t>::min();
  };

  struct Inner {
    int64_t total_ns = 0;
    int64_t first_begin_ns = std::numeric_limits<int64_t>::max();
  };

  Inner take_inner(uint64_t serial);
  std::optional<tracks::Span> read(const EventPair& pair, Inner inner, Stream& stream);

  EventClock& clock_;
  std::map<int64_t, Stream> streams_;
  std::unordered_map<uint64_t, Inner> inner_;  // By the serial of the pair around them.
  size_t waiting_ = 0;
};

}  // namespace opscope::hooks

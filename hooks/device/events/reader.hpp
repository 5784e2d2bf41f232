// Turns one device's finished pairs of events into spans. Only that device's background thread uses an EventReader.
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
  bool has_end = false;  // If false, `end` is an unused event.
  bool wanted = true;    // If false, the pair makes no span, and only waits until its events can be reused.
  int64_t stream = 0;
  uint64_t serial = 0;
  uint64_t outer_serial = 0;  // The serial of the enclosing pair on the same stream, or 0.
  std::string name{};
  uint32_t tid = 0;
  recording::Ticks launched = 0;
  // Set once the events are read. It has no name, because `name` moves with the pair.
  std::optional<tracks::Span> span{};

  void write() const;
};

class EventReader {
 public:
  explicit EventReader(EventClock& clock) : clock_(clock) {}

  // An inner pair must be added before the pair that encloses it.
  void add(EventPair pair);
  bool is_empty() const { return waiting_ == 0; }

  // Removes and returns the pairs that have finished. If a wanted pair has no span, reading it failed.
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
  std::unordered_map<uint64_t, Inner> inner_;  // The key is the serial of the enclosing pair.
  size_t waiting_ = 0;
};

}  // namespace opscope::hooks

// Tracks the open spans of every track, and works out each span's id, parent, depth, self time and device time.
//
// A sink owns a SpanStack and forwards its track(), begin(), launch() and end() events to it. The sink may keep data of
// its own with each open span: that is the template argument.
//
// Device time is the duration of the device work that a span launched. The work itself arrives later, on a stream's
// track, when the launching span may have ended long ago. But a Launch event already carries the work's duration, so a
// span's device time is complete when the span ends. To go the other way, from work to its launcher, see launchers.hpp.
//
// Each track's stack has a root entry below the outermost span, so that every span has a parent entry. Entries are
// reused, so memory is allocated only when a track reaches a new greatest depth.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>
#include <variant>
#include <vector>

#include "trace/model/events.hpp"

namespace opscope::trace {

// The id of a track's root entry, and so the parent of an outermost span.
inline constexpr uint64_t kNoSpan = std::numeric_limits<uint64_t>::max();

template <typename Data = std::monostate>
class SpanStack {
 public:
  struct Entry {
    uint64_t id = kNoSpan;  // Counts from 0 in the order of begin(), across all tracks and processes.
    uint64_t parent = kNoSpan;
    // The three times are valid once end() has returned the entry.
    uint64_t self_ns = 0;         // The span's duration minus the durations of its children.
    uint64_t device_ns = 0;       // Device work launched by the span or by any span inside it.
    uint64_t self_device_ns = 0;  // Device work launched while this was the innermost span.
    uint32_t depth = 0;           // 0 for an outermost span.
    Data data{};
  };

  // Call it before any other use of the track. `root` is the data that an outermost span sees as its parent's.
  void add_track(const Track& track, Data root = {}) {
    if (track.index >= tracks_.size()) tracks_.resize(size_t{track.index} + 1);
    tracks_[track.index].entries.front().data = std::move(root);
  }

  // Opens a span. References to the track's other entries become invalid.
  Entry& begin(const Track& track, Data data = {}) {
    Stack& stack = tracks_[track.index];
    if (stack.top == &stack.entries.back()) [[unlikely]] {
      stack.grow();
    }
    const uint64_t parent = stack.top->id;
    Entry& entry = *++stack.top;
    entry.id = next_id_++;
    entry.parent = parent;
    entry.self_ns = entry.device_ns = entry.self_device_ns = 0;
    entry.data = std::move(data);
    return entry;
  }

  // Attributes the launched work to the track's innermost span, and returns that span's entry.
  Entry& launch(const Track& track, const Launch& launch) {
    Entry& entry = top(track);
    entry.device_ns += static_cast<uint64_t>(launch.device_ns);
    entry.self_device_ns += static_cast<uint64_t>(launch.device_ns);
    return entry;
  }

  // Closes the innermost span, so top() is then its parent. The result is valid until the track's next begin().
  Entry& end(const Track& track, const Span& span) {
    Stack& stack = tracks_[track.index];
    Entry& entry = *stack.top--;
    const auto duration_ns = static_cast<uint64_t>(span.end_ns - span.begin_ns);
    entry.self_ns += duration_ns;
    stack.top->self_ns -= duration_ns;  // Wraps below 0 until the parent's own duration is added.
    stack.top->device_ns += entry.device_ns;
    return entry;
  }

  // The innermost open span, or the root if no span is open.
  Entry& top(const Track& track) { return *tracks_[track.index].top; }
  // The entry below top(). A span must be open.
  Entry& below_top(const Track& track) { return *(tracks_[track.index].top - 1); }
  Entry& root(const Track& track) { return tracks_[track.index].entries.front(); }

  uint32_t open_spans(const Track& track) const {
    const Stack& stack = tracks_[track.index];
    return static_cast<uint32_t>(stack.top - stack.entries.data());
  }

 private:
  // Moving a vector keeps its elements in place, so `top` survives a move. It would not survive a copy.
  struct Stack {
    Stack() = default;
    Stack(Stack&&) noexcept = default;

    [[gnu::noinline]] void grow() {
      const auto depth = static_cast<uint32_t>(entries.size() - 1);
      entries.emplace_back().depth = depth;
      top = &entries[depth];
    }

    std::vector<Entry> entries = std::vector<Entry>(1);
    Entry* top = entries.data();
  };

  std::vector<Stack> tracks_;
  uint64_t next_id_ = 0;
};

}  // namespace opscope::trace

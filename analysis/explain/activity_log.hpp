// Stores each track's changes of activity, and plays the changes of all tracks back in time order. This is needed
// because tracks may be read one after another. A change takes about four bytes. Beyond kMemoryBytes, the changes go to
// an unnamed temporary file.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "analysis/activity.hpp"
#include "base/tape.hpp"

namespace opscope::analysis {

struct TrackState {
  Activity activity = Activity::kNothing;
  uint16_t label = 0;  // Where in the program the track is, as a number from Labels, or 0.

  bool operator==(const TrackState&) const = default;
};

class ActivityLog {
 public:
  static constexpr size_t kMemoryBytes = 4 << 20;
  using Listener = std::function<void(int64_t ns, size_t track, TrackState before, TrackState after)>;

  explicit ActivityLog(size_t memory_bytes = kMemoryBytes) : store_(memory_bytes) {}

  // A change dated before the track's last change is moved to the time of the last change.
  void set(size_t track, int64_t ns, TrackState state) {
    if (track >= tracks_.size()) add_tracks(track + 1);
    if (state != tracks_[track].last) add(tracks_[track], ns, state);
  }
  void play(const Listener& listener) const;

 private:
  struct Changes {
    std::vector<TapeStore::Block> full;
    std::string tail;
    size_t used = 0;  // The bytes of `tail` in use. 0 only before the first change.
    int64_t last_ns = 0;
    TrackState last;
  };

  class Cursor;

  [[gnu::noinline]] void add_tracks(size_t count) { tracks_.resize(count); }
  void add(Changes& changes, int64_t ns, TrackState state);
  [[gnu::noinline]] void make_room(Changes& changes);

  std::vector<Changes> tracks_;
  TapeStore store_;
};

}  // namespace opscope::analysis

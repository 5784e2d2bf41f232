// Joins samples with spans: notes, for each sample, which kind of span was open on its thread when it was taken.
//
// It also notes whether a sample between two operators fell in a short pause or a long one. A short pause is the price
// of calling operators from Python, which every job pays. A long one is other work, which a finding may name.
#pragma once

#include <limits>
#include <unordered_map>
#include <vector>

#include "analysis/activity.hpp"
#include "analysis/samples/blame.hpp"

namespace opscope::analysis {

inline constexpr int64_t kLongPauseNs = 200'000;

enum class SpanRole : uint8_t {
  kOther,
  kWrapper,  // An autograd node, a compiled region or a custom operator, any of which may run Python code.
  kOperator,
};
SpanRole role_of(const trace::Name& name);

struct SampleMark {
  Activity activity = Activity::kNothing;
  SpanRole inside = SpanRole::kOther;
  bool is_in_short_pause = false;

  bool is_in_operator(const Blamer& blamer, StackId stack) const {
    return inside == SpanRole::kOperator ||
           (inside == SpanRole::kWrapper && (stack == 0 || blamer.ends_in_torch(stack)));
  }
};

struct MarkedThread {
  std::vector<SampleMark> marks;  // One for each of the thread's samples.
  uint64_t operators_ns = 0;      // Without communication.
};

class SampleMarker {
 public:
  // `threads` gets one entry for each of the sampled threads.
  SampleMarker(const trace::Samples& samples, std::vector<MarkedThread>& threads);

  void add_track(const trace::Track& track);

  // `activity` is what the track was doing until `ns`.
  void begin(const trace::Track& track, SpanRole role, int64_t ns, Activity activity) {
    Cursor& cursor = cursors_[track.index];
    if (ns >= cursor.next_ns) advance(cursor, ns, activity);
    if (role == SpanRole::kWrapper) ++cursor.wrappers;
    if (role != SpanRole::kOperator || cursor.operators++ > 0) return;
    if (cursor.first_in_pause != cursor.next) end_pause(cursor, ns);
    cursor.changed_ns = ns;
  }

  void end(const trace::Track& track, SpanRole role, int64_t ns, Activity activity) {
    Cursor& cursor = cursors_[track.index];
    if (ns >= cursor.next_ns) advance(cursor, ns, activity);
    if (role == SpanRole::kWrapper) --cursor.wrappers;
    if (role != SpanRole::kOperator || --cursor.operators > 0) return;
    if (activity != Activity::kCommunication) cursor.operators_ns += static_cast<uint64_t>(ns - cursor.changed_ns);
    cursor.first_in_pause = cursor.next;
    cursor.changed_ns = ns;
  }

  // Call it after the last event.
  void finish();

 private:
  static constexpr size_t kNoThread = std::numeric_limits<size_t>::max();

  struct Cursor {
    int64_t next_ns = trace::Window::kNoEnd;  // The time of the next sample to mark.
    uint32_t operators = 0;
    uint32_t wrappers = 0;
    int64_t changed_ns = -kLongPauseNs;  // When the thread last entered or left its outermost operator.
    uint64_t operators_ns = 0;
    size_t next = 0;
    size_t first_in_pause = 0;
    size_t thread = kNoThread;
  };

  [[gnu::noinline]] void advance(Cursor& cursor, int64_t ns, Activity activity);
  [[gnu::noinline]] void end_pause(Cursor& cursor, int64_t ns);

  const trace::Samples& samples_;
  std::vector<MarkedThread>& threads_;
  std::unordered_map<uint32_t, size_t> thread_indices_;  // By tid.
  std::vector<Cursor> cursors_;                          // By track.
};

}  // namespace opscope::analysis

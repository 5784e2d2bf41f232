// What stats mode keeps in place of spans: totals and a histogram of durations for each name, in bounded memory.
// docs/format.md describes the stored form.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/histogram.hpp"
#include "recording/format/layout.hpp"

namespace opscope::recording {

// 64 buckets per power of two, so a duration is known to within 0.8%. The bucket numbers are part of the file format.
using DurationHistogram = Histogram<6>;

struct StatsTotals {
  uint64_t name;
  uint64_t count;
  uint64_t cut;
  Ticks total;  // Leaves out a call that lies inside another call of the same name.
  Ticks sum;    // Of all calls.
  Ticks self;
  Ticks min;
  Ticks max;
};

struct StatsRow {
  StatsTotals totals{};
  DurationHistogram durations;
  uint32_t open = 0;  // How many spans of this row are open, so that recursion is seen without a search. Not stored.
};

// A span that may end on another thread, and of which only the begin or only the end has been seen.
struct HalfSpan {
  // In the two cut states, `end` is the time of the cut, and the real end may still arrive. kCutInsideItself means that
  // the span lay inside another span of the same name.
  enum State : uint32_t { kDetached = 0, kCut = 1, kCutInsideItself = 2 };

  Key key;
  Ticks begin;  // 0 if the begin has not been seen.
  Ticks end;    // 0 if the end has not been seen.
  NameId name;
  State state;
};

struct StatsTable {
  std::map<NameId, StatsRow> rows;
  std::map<Key, HalfSpan> halves;
  // The sequence number of each writer's next chunk. A writer whose id is at most `writers` and that has no entry here
  // has ended, and all of its chunks are in the table.
  std::map<uint32_t, uint64_t> next_sequence;
  uint64_t writers = 0;
  uint64_t unpaired = 0;  // Spans not counted: too deep for a chunk to restate, or detached when `halves` was full.

  std::string encode() const;
  static StatsTable decode(std::string_view bytes);
};

}  // namespace opscope::recording

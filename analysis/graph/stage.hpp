// What the threads and the streams of one process share during one replay.
#pragma once

#include <map>
#include <string>

#include "analysis/graph/effects.hpp"
#include "analysis/graph/meetings.hpp"
#include "analysis/graph/step_clock.hpp"

namespace opscope::analysis {

// The collectives of one kind and one size of group.
struct CollectiveTotals {
  uint64_t calls = 0;
  uint64_t bytes = 0;
  uint64_t total_ns = 0;
  uint64_t transfer_ns = 0;  // Without the wait for the other ranks, as far as they are in the trace.
};

// What a replay saw in the steady steps of one process, as measured.
struct Observed {
  std::vector<double> place_ns;  // Without waits.
  std::vector<uint64_t> place_counts;
  std::map<std::pair<std::string, uint32_t>, CollectiveTotals> collectives;
  double work_ns = 0;
  double unlinked_work_ns = 0;  // On streams whose launches are not in the trace.
  uint64_t inferred_stream_waits = 0;
  uint64_t inferred_device_waits = 0;  // Of the host, where no call says so.
  uint64_t thread_waits = 0;
};

struct Stage {
  Timeline& timeline;  // The first replay adds the places of the device's work.
  size_t process;      // An index into the replayed processes.
  Effects effects;
  PathLog* log;  // May be null.
  StepClock steps;
  Meetings& meetings;
  Observed* observed;  // May be null.

  // Returns the moment after a stretch of work that began at `from`, and that ended at `to_ns` in the trace.
  Moment extend(const Moment& from, int64_t to_ns, double kept, PathPart part, PlaceId place, uint32_t track) const {
    if (to_ns <= from.measured_ns) return from.moved_to(to_ns);
    const double length_ns = static_cast<double>(to_ns - from.measured_ns) * kept;
    const NodeId node = log != nullptr && length_ns > 0
                            ? log->add(process, {from.node, length_ns, to_ns, track, PathNode::slot_of(place, part)})
                            : from.node;
    return {to_ns, from.replayed_ns + length_ns, node};
  }

  void observe(PlaceId place, int64_t ns) const {
    if (place >= observed->place_ns.size()) {
      observed->place_ns.resize(timeline.places.size());
      observed->place_counts.resize(timeline.places.size());
    }
    observed->place_ns[place] += static_cast<double>(ns);
    ++observed->place_counts[place];
  }
};

}  // namespace opscope::analysis

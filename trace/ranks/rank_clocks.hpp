// Aligns the clocks of one job's ranks, using the collectives that they ran together.
//
// The ranks of one host are assumed to share a clock, unless their collectives contradict that. The lowest rank's clock
// is the reference. Each other clock is fitted (see clock_fit.hpp) against the collectives of all the clocks that are
// already aligned, so a rank can be aligned through a third rank. If some clocks share no collective with the aligned
// ones, the first of them becomes the reference for another round.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "trace/clocks/clock_fit.hpp"
#include "trace/ranks/collective_log.hpp"

namespace opscope::trace {

// A collective that no rank can complete before every rank has begun it. The times are on the rank's own clock.
struct SyncPoint {
  uint64_t key;  // Identifies the collective, and is equal on all ranks.
  double begin_ns;
  double end_ns;
};

// Returns the log's sync points, with `origin_ns` added to their times. If the process ended badly, the collectives
// that were still running when the last one began are left out: their end may be a failure and not a completion.
std::vector<SyncPoint> sync_points_in(const CollectiveLog& log, double origin_ns, bool ended_badly);

struct RankClock {
  // Inputs of align_clocks().
  std::string host;  // Empty if unknown.
  double from_ns = 0;
  double to_ns = 0;
  std::vector<SyncPoint> sync_points;

  // Results of align_clocks().
  ClockFit fit{};
  size_t reference = 0;  // The index of the rank that this one is aligned with. Its own index if it is a reference.
  size_t matches = 0;    // How many collectives the fit used. 0 if the rank shares the reference's clock.
  bool is_host_clock = false;  // True if the fit can be applied to every process of the rank's host.
};

// Fills in the results of each RankClock, and consumes its sync points.
void align_clocks(std::span<RankClock> ranks);

}  // namespace opscope::trace

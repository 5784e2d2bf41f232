// Brings the clocks of one job's ranks into agreement, by their collectives. Any thread may call it.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "trace/clocks/clock_fit.hpp"
#include "trace/ranks/collective_log.hpp"

namespace opscope::trace {

// A collective that no rank completes before all have begun it. Its times are by the rank's own clock.
struct Meeting {
  uint64_t key;  // Alike on all ranks.
  double begin_ns;
  double end_ns;
};

// `origin_ns` is added to the times. If the process ended badly, those that were under way at last are left out:
// they may have failed, which ends them too.
std::vector<Meeting> meetings_in(const CollectiveLog& log, double origin_ns, bool ended_badly);

struct RankClock {
  // Given.
  std::string host;  // Empty if unknown.
  double from_ns = 0;
  double to_ns = 0;
  std::vector<Meeting> meetings;

  // Found.
  ClockFit fit{};
  size_t reference = 0;   // The rank whose clock it now keeps. Its own index if it met none before it.
  size_t matches = 0;     // 0 if it shares the reference's clock.
  bool is_hosts = false;  // Nothing speaks against all processes of its host having this clock.
};

// Ranks of one host are taken to share a clock, unless their collectives show that they cannot.
void align_clocks(std::span<RankClock> ranks);

}  // namespace opscope::trace

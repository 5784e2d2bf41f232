// Finds where a slow rank spends more time than one of its peers.
#pragma once

#include <optional>
#include <string>

#include "analysis/ranks/rank_record.hpp"
#include "analysis/samples/hotspots.hpp"

namespace opscope::analysis {

struct Excess {
  std::string where;  // As in "in module blocks.2, in aten::mm".
  uint64_t ns = 0;
};

// Reads both ranks again. Time in which a rank only waits for a collective does not count. Pass `habitual` for a rank
// that is late again and again: the longest call at each place is then left out, because one slow start-up can outweigh
// many steps.
std::optional<Excess> find_excess(trace::Trace& trace, const RankRecord& slow, const RankRecord& peer, bool habitual);

// Returns the Python function in which the slow rank spends the most time beyond its peer's, with that extra time.
std::optional<Hotspot> find_slow_function(trace::Trace& trace, const RankRecord& slow, const RankRecord& peer);

}  // namespace opscope::analysis

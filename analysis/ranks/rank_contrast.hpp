// Where one rank spends more of its own time than another. Use it from one thread at a time.
#pragma once

#include <optional>
#include <string>

#include "analysis/ranks/rank_record.hpp"

namespace opscope::analysis {

struct Excess {
  std::string where;  // As in "in module blocks.2, in aten::mm".
  uint64_t ns = 0;
};

// Reads both again. Time in which a rank only waits for a collective is not its own. If it is `habitual`, the longest
// turn of each thing is left out, because one start-up can outweigh many steps.
std::optional<Excess> find_excess(trace::Trace& trace, const RankRecord& slow, const RankRecord& peer, bool habitual);

}  // namespace opscope::analysis

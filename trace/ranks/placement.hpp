// Places each input file on the trace's common timeline. The ranks of a job are shifted so that their clocks agree (see
// rank_clocks.hpp), and other processes, such as data loader workers, are shifted with the ranks of their host.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "trace/model/source.hpp"

namespace opscope::trace {

struct Placement {
  int64_t start_wall_ns = 0;
  double drift = 0;                               // The source's durations must be multiplied by 1 + drift.
  std::map<std::string, std::string> metadata{};  // This and `warnings` go into the source's FileInfo.
  std::vector<std::string> warnings{};
  std::string failure{};  // Why the source cannot be read, or empty if it can.
};

// Returns one placement per source. Sources must be sorted by start time. To align the clocks, this reads each rank
// once, or only its last `tail_ns` if that is given. It reads nothing unless a job has at least two ranks.
std::vector<Placement> place(std::span<const std::unique_ptr<Source>> sources, std::optional<int64_t> tail_ns);

}  // namespace opscope::trace

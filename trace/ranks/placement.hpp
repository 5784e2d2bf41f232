// Where each file lies on the common timeline, once the clocks of ranks are aligned. Any thread may call it.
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
  double drift = 0;  // Its lengths of time are longer by this share than its own clock says.
  std::map<std::string, std::string> metadata{};  // These two are for its report.
  std::vector<std::string> warnings{};
  std::string failure{};  // Why it cannot be read.
};

// One for each source. Those are in order of their start. It reads each rank of a job once, from `tail_ns` before its
// end if that is given, and reads nothing if there are no two ranks.
std::vector<Placement> place(std::span<const std::unique_ptr<Source>> sources, std::optional<int64_t> tail_ns);

}  // namespace opscope::trace

// Computes an operator's FLOPs and the bytes that it reads and writes, from the shapes of its inputs.
#pragma once

#include <optional>
#include <string_view>

#include "trace/model/details.hpp"

namespace opscope::analysis {

struct Work {
  uint64_t flops = 0;
  uint64_t bytes = 0;
};

// Returns nothing for an operator without a formula. An operator that only passes its work to another operator has no
// formula on purpose, so that sums count the work once.
std::optional<Work> work_of(std::string_view name, const trace::Details& details);

}  // namespace opscope::analysis

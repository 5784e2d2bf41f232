// The arithmetic and the memory traffic of an operator, from its shapes. Any thread may call it.
#pragma once

#include <optional>
#include <string_view>

#include "trace/model/details.hpp"

namespace opscope::analysis {

struct Work {
  uint64_t flops = 0;
  uint64_t bytes = 0;
};

// Nothing for an operator that has no formula, or that leaves its work to one inside it, so sums count each once.
std::optional<Work> work_of(std::string_view name, const trace::Details& details);

}  // namespace opscope::analysis

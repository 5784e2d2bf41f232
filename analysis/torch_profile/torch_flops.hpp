// The FLOPs that torch.profiler gives an operator. Its rules differ from those of analysis/summary/flops.hpp: it knows
// seven operators, and two of them are elementwise.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "trace/model/details.hpp"

namespace opscope::analysis {

// Returns 0 for any other operator, and for shapes that are unknown.
uint64_t torch_flops(std::string_view name, std::span<const trace::Value> inputs);

}  // namespace opscope::analysis

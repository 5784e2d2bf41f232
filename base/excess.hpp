// Subtraction of unsigned numbers that stops at zero.
#pragma once

#include <cstdint>

namespace opscope {

// Returns by how much `a` exceeds `b`, or 0 if it does not.
constexpr uint64_t excess(uint64_t a, uint64_t b) { return a > b ? a - b : 0; }

}  // namespace opscope

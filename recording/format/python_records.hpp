// The layouts of modules, stacks and autograd's nodes. docs/context-records.md specifies them; change the two
// together.
#pragma once

#include "recording/format/layout.hpp"

namespace opscope::recording {

// The argument of kStack and kModule is a detail's id, or 0 for none, and this flag.
inline constexpr uint32_t kInBackwardPass = 1U << 23;

// Interned as a detail, followed by the function's name. A module's detail is its class, a zero byte and its path.
struct FrameEntry {
  NameId caller;  // 0, or less than the frame's own id.
  NameId file;
  uint32_t line;
};

// The payload of kForward and kBackward holds LibTorch's number for the thread that made a node, above the node's.
inline constexpr int kNodeNumberBits = 40;
constexpr uint64_t node_number_of(uint64_t id) { return id & ((uint64_t{1} << kNodeNumberBits) - 1); }
constexpr uint64_t node_id(uint64_t thread, uint64_t number) {
  return thread << kNodeNumberBits | node_number_of(number);
}

}  // namespace opscope::recording

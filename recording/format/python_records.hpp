// The layouts of modules, stacks and autograd's nodes. docs/context-records.md specifies them; change the two
// together.
#pragma once

#include "recording/format/layout.hpp"

namespace opscope::recording {

// The argument of a kStack or kModule record is the id of a detail (0 for none), plus this flag in a backward pass.
inline constexpr uint32_t kInBackwardPass = 1U << 23;

// One frame of a Python stack. It is interned as a detail, followed by the function's name. (The detail of a module is
// the module's class, a zero byte and its path.)
struct FrameEntry {
  NameId caller;  // The id of the calling frame: 0 for none, and otherwise less than this frame's id.
  NameId file;
  uint32_t line;
};

// The payload of kForward and kBackward is the id of an autograd node. The low bits are the node's sequence number, and
// the high bits are LibTorch's number for the thread that made the node.
inline constexpr int kNodeNumberBits = 40;
constexpr uint64_t node_number_of(uint64_t id) { return id & ((uint64_t{1} << kNodeNumberBits) - 1); }
constexpr uint64_t node_id(uint64_t thread, uint64_t number) {
  return thread << kNodeNumberBits | node_number_of(number);
}

}  // namespace opscope::recording

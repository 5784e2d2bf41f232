// Remembers where each autograd node was made, so that its backward work can be charged there. Any thread may call
// these. It keeps the latest quarter of a million nodes, and older ones have no origin.
#pragma once

#include "recording/format/layout.hpp"

namespace opscope::hooks::python {

// Where an operator comes from. Either may be 0.
struct Origin {
  recording::NameId module = 0;
  recording::NameId stack = 0;
};

// The node that this thread is working on.
struct Backward {
  const void* node = nullptr;  // Null outside a backward pass.
  uint64_t id = 0;             // 0 if no operator made it.
  Origin origin{};
};

// May compile, and throws if it cannot. Until then, no thread is in a backward pass.
void load_autograd();

Backward running_backward() noexcept;
// The number that the next node of this thread will get. Only after load_autograd().
uint64_t next_node_number() noexcept;
// Whether later nodes have taken the place of this one's origin.
bool is_forgotten(uint64_t node_id) noexcept;
// Returns false, and does nothing, if the node has an origin already.
bool set_origin(uint64_t node_id, Origin origin) noexcept;

}  // namespace opscope::hooks::python

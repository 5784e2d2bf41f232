// Remembers the module and stack that created each autograd node, so that the node's backward work can be charged to
// them. It keeps the latest quarter of a million nodes; older nodes have no origin. Any thread may call these.
#pragma once

#include "recording/format/layout.hpp"

namespace opscope::hooks::python {

// The module and the Python stack that an operator comes from. Either may be 0.
struct Origin {
  recording::NameId module = 0;
  recording::NameId stack = 0;
};

// The autograd node that this thread is running.
struct Backward {
  const void* node = nullptr;  // Null outside a backward pass.
  uint64_t id = 0;             // 0 if no operator created the node.
  Origin origin{};
};

// Loads the autograd hook, and compiles it first if needed. Throws on failure. Before this call, running_backward()
// reports no node.
void load_autograd();

Backward running_backward() noexcept;
// Returns the sequence number that this thread's next node will get. Call it only after load_autograd().
uint64_t next_node_number() noexcept;
// Whether this node's origin has been evicted by later nodes.
bool is_forgotten(uint64_t node_id) noexcept;
// Returns false, and does nothing, if the node has an origin already.
bool set_origin(uint64_t node_id, Origin origin) noexcept;

}  // namespace opscope::hooks::python

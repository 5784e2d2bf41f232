// The binary interface of the autograd hook. Both functions report on the calling thread. See abi.hpp for the rules.
#pragma once

#include "abi.hpp"

namespace opscope::hooks {

// A node is identified by the thread that created it and by its sequence number on that thread.
struct AutogradNode {
  static constexpr uint64_t kUnnumbered = ~uint64_t{0};  // The number of an AccumulateGrad node.

  const void* address;  // Null outside a backward pass.
  uint64_t thread;
  uint64_t number;
};

struct AutogradPart {
  void (*running_node)(AutogradNode* node) noexcept;
  uint64_t (*next_number)() noexcept;
};

}  // namespace opscope::hooks

extern "C" __attribute__((visibility("default"))) opscope::hooks::PartEntry opscope_torch_autograd;

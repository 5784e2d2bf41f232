// The autograd hook, which reports the autograd node that a thread is running. A RecordFunction gives the node only
// during the node's own call, and not during the work that the engine does around it: reducing broadcast gradients,
// adding them up and running hooks.

// Node's members depend on NDEBUG, and every published LibTorch is built with it.
#ifndef NDEBUG
#define NDEBUG
#endif

#include <ATen/SequenceNumber.h>
#if __has_include(<torch/csrc/autograd/node.h>)
#include <torch/csrc/autograd/node.h>
#else
#include <torch/csrc/autograd/function.h>
#endif

#include "autograd_abi.hpp"

namespace opscope::hooks::autograd_part {
namespace {

void running_node(AutogradNode* found) noexcept {
  const auto node = torch::autograd::get_current_node();
  *found = node ? AutogradNode{node.get(), node->thread_id(), node->sequence_nr()} : AutogradNode{};
}

uint64_t next_number() noexcept { return at::sequence_number::peek(); }

constexpr AutogradPart kPart{running_node, next_number};

}  // namespace
}  // namespace opscope::hooks::autograd_part

const void* opscope_torch_autograd(uint32_t abi_version, const void* /*host*/) {
  return abi_version == opscope::hooks::kAbiVersion ? &opscope::hooks::autograd_part::kPart : nullptr;
}

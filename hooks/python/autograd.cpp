#include "hooks/python/autograd.hpp"

#include <algorithm>
#include <atomic>
#include <bit>

#include "base/word_cache.hpp"
#include "hooks/loader/hook_loader.hpp"
#include "hooks/torch/autograd_abi.hpp"
#include "recording/format/python_records.hpp"

#pragma weak opscope_torch_autograd

namespace opscope::hooks::python {
namespace {

std::atomic<const AutogradPart*> autograd{nullptr};  // Its release store publishes the loaded part.
constinit WordCache<1 << 17> origins;

// The origin of the last numbered node that this thread ran. AccumulateGrad has no number and uses this origin: it runs
// right after the last node that adds to the gradient, and nearly always that node's module owns the leaf.
constinit thread_local Origin latest_origin{};

// A thread's consecutive nodes get consecutive slots, so they stay in the processor's cache and never evict each other.
uint64_t place_of(uint64_t node_id) { return node_id + mix_word(0, node_id >> recording::kNodeNumberBits); }

}  // namespace

void load_autograd() {
  if (autograd.load(std::memory_order_acquire) != nullptr) return;
  autograd.store(static_cast<const AutogradPart*>(load_part("autograd", opscope_torch_autograd, nullptr)),
                 std::memory_order_release);
}

Backward running_backward() noexcept {
  AutogradNode node{};
  if (const AutogradPart* part = autograd.load(std::memory_order_acquire)) part->running_node(&node);
  if (node.address == nullptr) {
    latest_origin = {};
    return {};
  }
  if (node.number == AutogradNode::kUnnumbered) return {node.address, 0, latest_origin};
  const uint64_t id = recording::node_id(node.thread, node.number);
  latest_origin = std::bit_cast<Origin>(origins.find(place_of(id), id).value_or(0));
  return {node.address, id, latest_origin};
}

uint64_t next_node_number() noexcept { return autograd.load(std::memory_order_acquire)->next_number(); }

bool is_forgotten(uint64_t node_id) noexcept {
  const auto is_later = [&](uint64_t key) {
    return key > node_id && (key ^ node_id) >> recording::kNodeNumberBits == 0;
  };
  return !origins.find(place_of(node_id), node_id) && std::ranges::any_of(origins.keys_at(place_of(node_id)), is_later);
}

bool set_origin(uint64_t node_id, Origin origin) noexcept {
  if (origins.find(place_of(node_id), node_id)) return false;
  origins.put(place_of(node_id), node_id, std::bit_cast<uint64_t>(origin));
  return true;
}

}  // namespace opscope::hooks::python

// The shapes hook, which gives the core the arguments and results that a RecordFunction holds.

// RecordFunction's members depend on NDEBUG, and every published LibTorch is built with it.
#ifndef NDEBUG
#define NDEBUG
#endif

#include <ATen/record_function.h>

#include <algorithm>

#include "shapes_abi.hpp"
#include "value_views.hpp"

namespace opscope::hooks::shapes_part {
namespace {

using namespace value_views;

void view_at(const void* first, size_t index, ValueView& view) noexcept {
  view_value(static_cast<const c10::IValue*>(first)[index], view);
}

// Takes the last `count` values. TorchScript passes its whole stack, with the operator's own values on top.
HashedValues last(const c10::IValue* values, size_t size, size_t count, uint64_t seed) {
  count = std::min(count, size);
  const BoxedValues own{values + (size - count), count};
  return {own, fold_values(seed, own)};
}

HashedValues inputs_of(const void* function) noexcept {
  const auto& call = *static_cast<const at::RecordFunction*>(function);
  return last(call.inputs().data(), call.inputs().size(), call.num_inputs(), kInputsSeed);
}

HashedValues outputs_of(const void* function) noexcept {
  const auto& call = *static_cast<const at::RecordFunction*>(function);
  return last(call.outputs().data(), call.outputs().size(), call.num_outputs(), kOutputsSeed);
}

constexpr ShapesPart kPart{inputs_of, outputs_of, view_at};

}  // namespace
}  // namespace opscope::hooks::shapes_part

const void* opscope_torch_shapes(uint32_t abi_version, const void* /*host*/) {
  return abi_version == opscope::hooks::kAbiVersion ? &opscope::hooks::shapes_part::kPart : nullptr;
}

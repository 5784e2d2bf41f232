// The direct hook, which tells the core what it must know of this LibTorch to wrap its operators.

// RecordFunction's members depend on NDEBUG, and every published LibTorch is built with it.
#ifndef NDEBUG
#define NDEBUG
#endif

#include <ATen/EmptyTensor.h>
#include <ATen/SequenceNumber.h>
#include <ATen/ops/as_strided_ops.h>
#include <c10/core/GradMode.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include <tuple>

#include "direct_abi.hpp"
#include "direct_callbacks.hpp"
#include "direct_signatures.hpp"

namespace opscope::hooks::direct_part {
namespace {

// Set by prepare(). Never freed, because operators may run during the exit.
const GlobalCallbacks* global_callbacks = nullptr;
Signatures* signatures = nullptr;

// libstdc++ stores a tuple's members in reverse order, and returns every tuple through a hidden pointer.
bool knows_tuples() {
  using Three = std::tuple<at::Tensor, at::Tensor, at::Tensor>;
  const Three three;
  return sizeof three == 3 * sizeof(at::Tensor) && &std::get<2>(three) + 2 == &std::get<0>(three) &&
         &std::get<2>(three) + 1 == &std::get<1>(three);
}

const char* prepare(const void* data, size_t size, CallbackFacts* facts) noexcept try {
  static_assert(static_cast<int>(at::RecordScope::FUNCTION) == 0);
  if (!knows_tuples()) return "this C++ library lays out tuples in an unknown way";
  const std::optional<size_t> has_value_offset = find_has_value_offset();
  if (!has_value_offset) return "this C++ library lays out std::optional in an unknown way";
  if (!can_view_thread_callbacks()) return "LibTorch keeps a thread's callbacks in an unknown way";
  global_callbacks = find_global_callbacks(data, size);
  if (global_callbacks == nullptr) return "LibTorch's list of callbacks was not found";
  signatures = new Signatures;
  *facts = {&global_callbacks->version, *has_value_offset};
  return nullptr;
} catch (...) {
  return "LibTorch threw an exception";
}

const DirectOperator* describe(const char* symbol, const char* name, size_t length) noexcept try {
  return signatures->describe(symbol, name, length);
} catch (...) {
  return nullptr;
}

// This operator has arguments in registers, on the stack and behind pointers, and on an empty tensor it does no work.
uint64_t call_as_strided(void* wrapper) noexcept try {
  const at::DisableRecordFunctionGuard unobserved;
  const c10::impl::ForceDispatchKeyGuard no_modes(
      {}, c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::autocast_dispatch_keyset);
  const at::Tensor empty(at::detail::empty_cpu({0}, at::kFloat));
  const std::array<int64_t, 2> sizes{0, 5};
  const std::array<int64_t, 2> strides{7, 2};
  const int64_t offset = 3;
  const at::Tensor view = reinterpret_cast<decltype(&at::_ops::as_strided::call)>(wrapper)(
      empty, c10::fromIntArrayRefSlow(sizes), c10::fromIntArrayRefSlow(strides), offset);
  if (!view.sizes().equals(sizes) || !view.strides().equals(strides) || view.storage_offset() != offset) return 0;
  const std::array<c10::IValue, 4> boxed{empty, c10::IntArrayRef(sizes), c10::IntArrayRef(strides), offset};
  return value_views::fold_values(value_views::kInputsSeed, {boxed.data(), boxed.size()});
} catch (...) {
  return 0;
}

// hasGlobalCallbacks() takes the lock under which the list and its version change. So the first call waits for a change
// that the caller's first reading of the version may have seen, and the second for one that began since.
bool has_one_callback() noexcept try {
  at::hasGlobalCallbacks();
  const bool has_one = global_callbacks->now().bytes() == kEntryBytes;
  return at::hasGlobalCallbacks() && has_one;
} catch (...) {
  return false;
}

uint64_t thread_number() noexcept { return at::RecordFunction::currentThreadId(); }

int64_t sequence_number() noexcept {
  return c10::GradMode::is_enabled() ? static_cast<int64_t>(at::sequence_number::peek()) : -1;
}

const Signature& signature_of(const DirectOperator& op) { return static_cast<const Signature&>(op); }

uint64_t hash_inputs(const DirectOperator& op, const uint64_t* words) noexcept {
  if (signature_of(op).returns == Returns::kUnknown) return 0;
  uint64_t hash = value_views::kInputsSeed;
  for (const auto& [type, location] : signature_of(op).parameters) {
    hash = type->fold(words, location, hash);
    if (hash == 0) break;
  }
  return hash;
}

void view_inputs(const DirectOperator& op, const uint64_t* words, ViewReceiver receiver) {
  for (const auto& [type, location] : signature_of(op).parameters) type->send(words, location, receiver);
}

// A function that returns a class returns its address too, so `returned` points to the results in every case.
template <typename Take>
void view_results(const Signature& signature, const void* returned, Viewer<Take>& viewer) {
  if (signature.returns == Returns::kTensorVector) {
    viewer(c10::ArrayRef<at::Tensor>(*static_cast<const std::vector<at::Tensor>*>(returned)));
    return;
  }
  for (size_t index = signature.result_count; index-- > 0;) viewer(static_cast<const at::Tensor*>(returned)[index]);
}

[[gnu::flatten]] uint64_t hash_outputs(const DirectOperator& op, const void* returned) noexcept {
  if (signature_of(op).result_count == 0) return 0;
  Viewer<Fold> viewer{{value_views::kOutputsSeed}};
  view_results(signature_of(op), returned, viewer);
  return viewer.take.hash;
}

void view_outputs(const DirectOperator& op, const void* returned, ViewReceiver receiver) {
  Viewer<Send> viewer{{receiver}};
  view_results(signature_of(op), returned, viewer);
}

constexpr DirectPart kPart{prepare,          describe,      call_as_strided, thread_callbacks,
                           has_one_callback, thread_number, sequence_number, hash_inputs,
                           hash_outputs,     view_inputs,   view_outputs};

}  // namespace
}  // namespace opscope::hooks::direct_part

const void* opscope_torch_direct(uint32_t abi_version, const void* /*host*/) {
  return abi_version == opscope::hooks::kAbiVersion ? &opscope::hooks::direct_part::kPart : nullptr;
}

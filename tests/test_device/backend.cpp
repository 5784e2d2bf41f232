// A PrivateUse1 backend for tests. Its tensors lie in host memory, and an operator computes its result at once, on the
// CPU. It then queues a kernel that only takes time, on the current stream.
#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/view_native.h>
#include <c10/core/DeviceGuard.h>
#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include <cstdlib>
#include <utility>

#include "tests/test_device/guard.hpp"

namespace toy {
namespace {

constexpr c10::DispatchKeySet kKeys(c10::DispatchKey::PrivateUse1);

struct Allocator final : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    void* data = bytes != 0 ? std::calloc(1, bytes) : nullptr;
    return {data, data, std::free, device_at(current_device)};
  }
  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }
} allocator;

struct Hooks final : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override { return false; }
};

thread_local bool is_computing = false;

// The CPU operators that compute a kernel's result are not the job's.
template <typename Compute>
void run_kernel(const std::string& name, c10::Device device, Compute compute, int64_t duration_us = 0) {
  const bool is_nested = std::exchange(is_computing, true);
  {
    const auto restore = c10::make_scope_exit([&] { is_computing = is_nested; });
    const at::DisableRecordFunctionGuard unobserved;
    compute();
  }
  if (!is_nested) Hardware::get().launch(index_of(device), current_stream(index_of(device)), name, duration_us);
}

at::Tensor on_host(const at::Tensor& tensor) {
  if (tensor.is_cpu()) return tensor;
  return at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.strides(), tensor.options().device(c10::kCPU));
}

at::Tensor empty(c10::IntArrayRef sizes, std::optional<c10::ScalarType> dtype, std::optional<c10::Layout> /*layout*/,
                 std::optional<c10::Device> device, std::optional<bool> /*pinned*/,
                 std::optional<c10::MemoryFormat> format) {
  const c10::DeviceGuard guard(device_at(index_of(device.value_or(device_at(-1)))));
  return at::detail::empty_generic(sizes, &allocator, kKeys, c10::dtype_or_default(dtype), format);
}

at::Tensor empty_strided(c10::IntArrayRef sizes, c10::IntArrayRef strides, std::optional<c10::ScalarType> dtype,
                         std::optional<c10::Layout> /*layout*/, std::optional<c10::Device> device,
                         std::optional<bool> /*pinned*/) {
  const c10::DeviceGuard guard(device_at(index_of(device.value_or(device_at(-1)))));
  return at::detail::empty_strided_generic(sizes, strides, &allocator, kKeys, c10::dtype_or_default(dtype));
}

at::Tensor copy_from(const at::Tensor& from, const at::Tensor& to, bool /*non_blocking*/) {
  run_kernel("copy", (from.is_cpu() ? to : from).device(), [&] { on_host(to).copy_(on_host(from)); });
  return to;
}

at::Tensor copy_from_and_resize(const at::Tensor& from, const at::Tensor& to) {
  if (to.sizes() != from.sizes()) {
    c10::TensorImpl& resized = *to.unsafeGetTensorImpl();
    resized.set_storage_keep_dtype(empty(from.sizes(), to.scalar_type(), {}, to.device(), {}, {}).storage());
    resized.set_sizes_contiguous(from.sizes());
  }
  return copy_from(from, to, false);
}

void fall_back(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  c10::Device device = device_at(-1);
  for (const c10::IValue& value : torch::jit::last(*stack, op.schema().arguments().size())) {
    if (value.isTensor() && value.toTensor().is_privateuseone()) device = value.toTensor().device();
  }
  run_kernel(op.schema().name(), device, [&] { at::native::cpu_fallback(op, stack); });
}

void spin(const at::Tensor& tensor, int64_t duration_us) {
  run_kernel(
      "toy::spin", tensor.device(), [] {}, duration_us);
}

// Two factories whose arguments name no device. The second allocates without going through the dispatcher.
at::Tensor make(int64_t index) {
  at::Tensor made = at::empty({4}, device_at(static_cast<int>(index)));
  spin(made, 0);
  return made;
}

at::Tensor conjure(int64_t index) {
  at::Tensor made = empty({4}, {}, {}, device_at(static_cast<int>(index)), {}, {});
  spin(made, 0);
  return made;
}

void register_backend() {
  static const c10::impl::DeviceGuardImplRegistrar guard(c10::kPrivateUse1, new Guard);
  at::RegisterPrivateUse1HooksInterface(new Hooks);
  c10::SetAllocator(c10::kPrivateUse1, &allocator);

  auto& aten = *new torch::Library(torch::Library::IMPL, "aten", c10::DispatchKey::PrivateUse1, __FILE__, __LINE__);
  aten.impl("empty.memory_format", empty);
  aten.impl("empty_strided", empty_strided);
  aten.impl("_copy_from", copy_from);
  aten.impl("_copy_from_and_resize", copy_from_and_resize);
  aten.impl("view", at::native::view);
  aten.impl("as_strided", at::native::as_strided_tensorimpl);
  aten.impl("_reshape_alias", at::native::_reshape_alias);
  auto& any = *new torch::Library(torch::Library::IMPL, "_", c10::DispatchKey::PrivateUse1, __FILE__, __LINE__);
  any.fallback(torch::CppFunction::makeFromBoxedFunction<fall_back>());
  auto& own = *new torch::Library(torch::Library::DEF, "toy", std::nullopt, __FILE__, __LINE__);
  own.def("spin", spin).def("make", make).def("conjure", conjure);
}

}  // namespace
}  // namespace toy

#pragma GCC visibility push(default)

// With the functions after it, this makes the backend that is named "toy" one that is modelled on CUDA. Under any other
// name it offers only the guard.
namespace c10::toy {
struct TOYStream {
  void* stream() const;
  Stream stream_;
};
// NOLINTNEXTLINE(performance-no-int-to-ptr): as with CUDA's external streams.
void* TOYStream::stream() const { return reinterpret_cast<void*>(stream_.id()); }
}  // namespace c10::toy

extern "C" {

int toyGetLastError() { return 0; }

int toyStreamIsCapturing(void* stream, int* status) {
  *status = toy::Hardware::get().is_capturing(toy::current_device, reinterpret_cast<int64_t>(stream));
  return 0;
}

int toyThreadExchangeStreamCaptureMode(int* mode) {
  toy::Hardware::get().create_context(toy::current_device);
  *mode = std::exchange(toy::is_thread_relaxed, *mode == 2) ? 2 : 0;
  return 0;
}

int toyStreamCreateWithFlags(void** stream, unsigned /*flags*/) {
  toy::Hardware::get().create_context(toy::current_device);
  *stream = new int;
  return 0;
}

// The functions below are for support/toy.py.
void toy_register() { toy::register_backend(); }
int toy_is_initialised() { return toy::Hardware::is_initialised; }
void toy_set_stream(int device, int stream) { toy::current_stream(device) = stream; }
void toy_launch(int device, int us) { toy::Hardware::get().launch(device, toy::current_stream(device), "raw", us); }
void toy_synchronize(int device) { toy::Hardware::get().synchronize(device); }
void toy_capture(int device, int stream, int on) { toy::Hardware::get().set_capturing(device, stream, on != 0); }
void toy_hold(int device, int stream, int on) { toy::Hardware::get().hold(device, stream, on != 0); }
void toy_freeze_driver(int on) { toy::Hardware::get().freeze_driver(on != 0); }
void toy_remove_events() { toy::Hardware::get().remove_events(); }

const char* toy_truth() {
  static std::string text;
  text = toy::Hardware::get().truth();
  return text.c_str();
}
}

#pragma GCC visibility pop

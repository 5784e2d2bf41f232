// The boundary between the core, which is built once, and the hook, which is built for each LibTorch. Only plain data
// crosses it, so the two may come from different compilers. Any thread may call the host's functions.
#pragma once

#include <cstddef>
#include <cstdint>

namespace opscope::hooks {

// Raise it with any change below: a program may carry a hook from another release.
inline constexpr uint32_t kAbiVersion = 4;

// One call of a RecordFunction.
struct Call {
  const void* function;  // The at::RecordFunction.
  const char* (*name_of)(const void* function) noexcept;
  int64_t sequence_number;  // Autograd's, or -1.
  uint64_t thread;          // LibTorch's number for the thread that began it.
  bool is_scope;
  bool is_backward_function;

  const char* name() const noexcept { return name_of(function); }
};

// What the callback asks of LibTorch. Each part has a cost for every operator.
struct Callback {
  bool enabled = false;
  bool scopes_only = false;
  bool top_only = false;
  bool observed = false;  // Patterns or observers need to see each dispatched operator.
  bool inputs = false;
  bool outputs = false;
  double sample = 1;  // The share of operators that LibTorch reports. It reports every scope.
};

// These stand for LibTorch's two callback types, so that it can call the core directly. The first returns a
// std::unique_ptr, and Linux's C++ ABIs return any class with a destructor as they do that one.
struct Context {
  void* object;
  ~Context() {}  // NOLINT(modernize-use-equals-default): it must not be trivial.
};
struct Callbacks {
  Context (*begin)(const void* function);
  void (*end)(const void* function, void* context);
};

struct Host {
  // For a call that ends on this thread. `schema` is an address that stands for the operator's schema. Returns false,
  // and does nothing, for one that has not been learnt.
  bool (*begin_operator)(const void* schema, const void* call) noexcept;
  void (*end_operator)(const void* call) noexcept;
  // Returns false if there is no room for it.
  bool (*learn_operator)(const void* schema, const char* name) noexcept;
  // The schema is about to be freed, and another may take the address.
  void (*forget_operator)(const void* schema) noexcept;
  // Returns callbacks that record the usual dispatched operator, and pass any other call on to `general`, which must be
  // the same each time. A RecordFunction keeps the address of its schema `schema_offset` bytes from its start.
  Callbacks (*fast_path)(Callbacks general, size_t schema_offset, bool top_only) noexcept;
  // As begin_operator() and end_operator(), through the filter and the observers.
  bool (*begin_observed)(const void* schema, const Call& call) noexcept;
  void (*end_observed)(const Call& call) noexcept;
  // For a span that may end on any thread, in any order.
  uint64_t (*begin_keyed)(const Call& call) noexcept;
  void (*end_keyed)(const Call& call, uint64_t key) noexcept;
};

// These have the values of c10::DeviceType.
enum class Backend : int8_t { kCuda = 1, kXpu = 12, kMtia = 19, kPrivateUse = 20 };

struct TorchHook {
  const char* torch_version;
  // One call at a time. Returns false if LibTorch refused.
  bool (*set_callback)(const Callback& callback) noexcept;
  void (*count_threads)(int* within_operators, int* between_operators) noexcept;
  // Whether LibTorch has code for such devices. It calls none of that code.
  bool (*has_backend)(Backend backend) noexcept;
};

// Each source here is a part, built when it is first needed. NAME.cpp exports opscope_torch_NAME, of this type. It
// gets the core's functions and returns its own, or null if it was built for another version of this boundary.
using PartEntry = const void*(uint32_t abi_version, const void* host);

}  // namespace opscope::hooks

extern "C" __attribute__((visibility("default"))) opscope::hooks::PartEntry opscope_torch_hook;

// The binary interface between the core, which is built once, and the operator hook, which is built for each LibTorch.
// Only plain data crosses it, so the two may be built by different compilers. The core's functions are in Host, and any
// thread may call them. The hook's functions are in TorchHook.
#pragma once

#include <cstddef>
#include <cstdint>

namespace opscope::hooks {

// Raise this with any change to the interface, because a program may be linked with a hook from another release.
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

// The settings of the RecordFunction callback. Each feature adds a cost to every operator.
struct Callback {
  bool enabled = false;
  bool scopes_only = false;
  bool top_only = false;
  bool observed = false;  // Patterns or observers need to see each dispatched operator.
  bool inputs = false;
  bool outputs = false;
  double sample = 1;  // The share of operators that LibTorch reports. It reports every scope.
};

// Stand-ins for LibTorch's two callback types, so that LibTorch can call the core directly. The begin callback returns
// a std::unique_ptr. Context can replace it because Linux's C++ ABIs return every class that has a destructor in the
// same way.
struct Context {
  void* object;
  ~Context() {}  // NOLINT(modernize-use-equals-default): it must not be trivial.
};
struct Callbacks {
  Context (*begin)(const void* function);
  void (*end)(const void* function, void* context);
};

struct Host {
  // Begins an operator that ends on this thread. `schema` is an address that identifies the operator's schema. Returns
  // false, and does nothing, if learn_operator() has not been called for that address.
  bool (*begin_operator)(const void* schema, const void* call) noexcept;
  void (*end_operator)(const void* call) noexcept;
  // Registers an operator's name. Returns false if there is no room for it.
  bool (*learn_operator)(const void* schema, const char* name) noexcept;
  // Call this when a schema is about to be freed, because another schema may reuse the address.
  void (*forget_operator)(const void* schema) noexcept;
  // Returns callbacks that record a dispatched operator in the usual case, and pass any other call on to `general`.
  // `general` must be the same in each call. `schema_offset` is the byte offset at which a RecordFunction keeps the
  // address of its schema.
  Callbacks (*fast_path)(Callbacks general, size_t schema_offset, bool top_only) noexcept;
  // Like begin_operator() and end_operator(), but these apply the filter and call the observers.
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
  // Installs, changes or removes the callback. Calls must not overlap. Returns false if LibTorch refused.
  bool (*set_callback)(const Callback& callback) noexcept;
  void (*count_threads)(int* within_operators, int* between_operators) noexcept;
  // Whether LibTorch has code for this kind of device. It runs none of that code, so no device is initialised.
  bool (*has_backend)(Backend backend) noexcept;
  // Whether LibTorch would call the callback for an operator on this thread. A hook that is linked without the direct
  // hook may be older, and lack this member.
  bool (*has_callback)() noexcept;
};

// Each source in this folder is a *part*, which is built as its own library when it is first needed. NAME.cpp exports
// opscope_torch_NAME, a function of this type. It takes the core's table of functions and returns the part's table, or
// null if the part was built for another kAbiVersion.
using PartEntry = const void*(uint32_t abi_version, const void* host);

}  // namespace opscope::hooks

extern "C" __attribute__((visibility("default"))) opscope::hooks::PartEntry opscope_torch_hook;

// The operator hook: opscope's RecordFunction callback. It is compiled against the user's LibTorch, so it is kept
// small, and the core does most of the work. It must never be unloaded, because threads keep pointers to the callbacks
// even after they are removed.

// RecordFunction's members depend on NDEBUG, and every published LibTorch is built with it.
#ifndef NDEBUG
#define NDEBUG
#endif

#include <ATen/Parallel.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/version.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstring>
#include <optional>
#include <random>
#include <tuple>
#include <utility>
#include <vector>

#include "abi.hpp"

#if TORCH_VERSION_MAJOR * 1000 + TORCH_VERSION_MINOR < 2008
#error "opscope needs torch 2.8 or later"
#endif

namespace opscope::hooks {
namespace {

// Set before a callback is first added. LibTorch's lock on its callbacks publishes them to the other threads.
Host host{};
std::optional<size_t> schema_offset;

std::array<at::CallbackHandle, 2> handles{};
Callback current{};
std::atomic<pid_t> sampling_process{0};  // Only compared, so relaxed order is enough.
std::atomic<at::RecordFunctionCallback::StartCallback> own_begin{nullptr};  // Likewise.

struct KeyedSpan final : at::ObserverContext {
  uint64_t key = 0;
};

// Finds the offset at which a RecordFunction stores the address of its schema, so that the hot path can avoid
// RecordFunction::name(), a call into LibTorch. It builds an inactive RecordFunction, searches its bytes for a known
// schema's address, and checks that a plain name overwrites that word. If this fails, operators are identified by the
// address of their name, and there is no fast path.
std::optional<size_t> find_schema_offset() {
#ifdef __GLIBCXX__  // Another library's std::unique_ptr may be returned in a register.
  const c10::FunctionSchema schema("opscope::probe", "", {}, {});
  alignas(at::RecordFunction) static std::array<unsigned char, sizeof(at::RecordFunction)> bytes{};
  const auto places_of_schema = [&] {
    std::vector<size_t> places;
    for (size_t at = 0; at < bytes.size(); at += sizeof(void*)) {
      const void* word = nullptr;
      std::memcpy(&word, &bytes[at], sizeof word);
      if (word == &schema) places.push_back(at);
    }
    return places;
  };
  auto* call = new (bytes.data()) at::RecordFunction(at::StepCallbacks());
  call->before(std::cref(schema));
  const std::vector<size_t> places = places_of_schema();
  call->before("a scope");
  const bool replaced = places_of_schema().empty();
  call->~RecordFunction();
  if (places.size() == 1 && replaced) return places.front();
#endif
  return std::nullopt;
}

const void* address_for(const c10::FunctionSchema& schema) {
  return schema_offset ? static_cast<const void*>(&schema) : schema.name().c_str();
}

// For a call that has no schema, this returns the address of the call's name, which is not in the core's table.
const void* schema_of(const at::RecordFunction& call) {
  if (!schema_offset) return call.name();
  const void* schema = nullptr;
  std::memcpy(&schema, reinterpret_cast<const char*>(&call) + *schema_offset, sizeof schema);
  return schema;
}

// Removes an operator from the core's table when it is deregistered: a custom operator's schema is freed with its
// library.
struct SchemaWatcher final : c10::OpRegistrationListener {
  void onOperatorRegistered(const c10::OperatorHandle& /*op*/) override {}
  void onOperatorDeregistered(const c10::OperatorHandle& op) override {
    host.forget_operator(address_for(op.schema()));
  }
};

// Adds the call's operator to the core's table. Returns false if it is not a dispatched operator, or the table is full.
bool learn(const at::RecordFunction& call) {
  const auto operator_name = call.operator_name();
  if (!operator_name) return false;
  const auto op = c10::Dispatcher::singleton().findSchema(*operator_name);
  return op && address_for(op->schema()) == schema_of(call) && host.learn_operator(schema_of(call), call.name());
}

const char* name_of(const void* function) noexcept { return static_cast<const at::RecordFunction*>(function)->name(); }

Call describe(const at::RecordFunction& call) {
  return {&call,
          name_of,
          call.seqNr(),
          call.threadId(),
          call.scope() == at::RecordScope::USER_SCOPE,
          call.scope() == at::RecordScope::BACKWARD_FUNCTION};
}

template <bool kObserved>
bool begin_known(const at::RecordFunction& call) {
  return kObserved ? host.begin_observed(schema_of(call), describe(call)) : host.begin_operator(schema_of(call), &call);
}

// Handles a call that is not in the core's table. Dispatched operators nest on one thread, and their names stay valid,
// so they need no ObserverContext. Any other call (a scope, an autograd node, a TorchScript frame, a collective) may
// end anywhere, so it gets a context that holds its key.
template <bool kObserved>
[[gnu::noinline]] std::unique_ptr<at::ObserverContext> begin_unknown(const at::RecordFunction& call) {
  if (learn(call) && begin_known<kObserved>(call)) return nullptr;
  auto span = std::make_unique<KeyedSpan>();
  span->key = host.begin_keyed(describe(call));
  return span;
}

// LibTorch catches what a callback throws, which here can only be std::bad_alloc.
template <bool kObserved>
std::unique_ptr<at::ObserverContext> on_begin(const at::RecordFunction& call) {
  if (C10_LIKELY(begin_known<kObserved>(call))) return nullptr;
  return begin_unknown<kObserved>(call);
}

[[gnu::noinline]] void end_keyed(const at::RecordFunction& call, at::ObserverContext* context) {
  host.end_keyed(describe(call), static_cast<KeyedSpan*>(context)->key);
}

template <bool kObserved>
void on_end(const at::RecordFunction& call, at::ObserverContext* context) {
  if (C10_UNLIKELY(context != nullptr)) {
    end_keyed(call, context);
  } else if (kObserved) {
    host.end_observed(describe(call));
  } else {
    host.end_operator(&call);
  }
}

// LibTorch seeds every thread's sampling generator with the same value, so similar threads, workers and ranks would all
// sample the same calls. So a thread's first sample is not recorded, and is used to reseed its generator.
template <bool kObserved>
std::unique_ptr<at::ObserverContext> on_sample(const at::RecordFunction& call) {
  static thread_local pid_t seeded_in = 0;
  const pid_t process = sampling_process.load(std::memory_order_relaxed);
  const pid_t before = std::exchange(seeded_in, process);
  if (before != process) at::set_record_function_seed_for_testing(std::random_device()());
  // After a fork, keep the sampling countdowns that the parent drew. Drawing new ones takes a lock that another thread
  // may have held at the fork.
  if (before != 0) return on_begin<kObserved>(call);
  at::set_record_function_tls_(at::RecordFunctionTLS(at::get_record_function_tls_()));  // Draws new countdowns.
  return nullptr;
}

template <typename To, typename From>
To cast_function(From* function) {
  return reinterpret_cast<To>(reinterpret_cast<void (*)()>(function));
}

at::RecordFunctionCallback make_callback(const Callback& wanted) {
  using Begin = at::RecordFunctionCallback::StartCallback;
  using End = at::RecordFunctionCallback::EndCallback;
  Begin begin = wanted.observed || wanted.top_only ? on_begin<true> : on_begin<false>;
  End end = wanted.observed || wanted.top_only ? on_end<true> : on_end<false>;
  if (!wanted.observed && schema_offset) {
    const Callbacks quick =
        host.fast_path({cast_function<decltype(Callbacks::begin)>(begin), cast_function<decltype(Callbacks::end)>(end)},
                       *schema_offset, wanted.top_only);
    begin = cast_function<Begin>(quick.begin);
    end = cast_function<End>(quick.end);
  }
  return at::RecordFunctionCallback(begin, end).needsInputs(wanted.inputs).needsOutputs(wanted.outputs);
}

void add_callbacks(const Callback& wanted) {
  at::RecordFunctionCallback callback = make_callback(wanted);
  const bool sampled = wanted.sample < 1 && !wanted.scopes_only;
  if (sampled) {
    std::unordered_set<at::RecordScope, std::hash<at::RecordScope>> others;
    for (size_t scope = 0; scope < static_cast<size_t>(at::RecordScope::NUM_SCOPES); ++scope) {
      others.insert(static_cast<at::RecordScope>(scope));
    }
    others.erase(at::RecordScope::USER_SCOPE);
    auto sampling = wanted.observed ? at::RecordFunctionCallback(on_sample<true>, on_end<true>)
                                    : at::RecordFunctionCallback(on_sample<false>, on_end<false>);
    handles[1] = at::addGlobalCallback(sampling.scopes(others).samplingProb(wanted.sample));
  }
  if (sampled || wanted.scopes_only) callback.scopes({at::RecordScope::USER_SCOPE});
  own_begin.store(callback.start(), std::memory_order_relaxed);
  handles[0] = at::addGlobalCallback(callback);
}

auto members_of(const Callback& c) {
  return std::tie(c.enabled, c.scopes_only, c.top_only, c.observed, c.inputs, c.outputs, c.sample);
}

// LibTorch's header says to add and remove callbacks only at start-up. But in every supported version the list of
// callbacks is behind a lock, and each thread works from its own copy, which it refreshes when a version counter
// changes.
bool set_callback(const Callback& wanted) noexcept try {
  sampling_process.store(getpid(), std::memory_order_relaxed);  // Before the early return, which a forked child takes.
  if (wanted.enabled && members_of(wanted) == members_of(current)) return true;
  current = {};
  for (at::CallbackHandle& handle : handles) {
    if (handle != at::INVALID_CALLBACK_HANDLE) at::removeCallback(std::exchange(handle, at::INVALID_CALLBACK_HANDLE));
  }
  if (wanted.enabled) add_callbacks(wanted);
  current = wanted;
  return true;
} catch (...) {
  return false;
}

bool has_callback() noexcept try {
  const at::StepCallbacks step = at::getStepCallbacks(at::RecordScope::FUNCTION);
  for (const auto& callback : step.callbacks_) {
    if (callback.start_ == own_begin.load(std::memory_order_relaxed)) return true;
  }
  return false;
} catch (...) {
  return false;
}

void count_threads(int* within_operators, int* between_operators) noexcept try {
  *within_operators = at::get_num_threads();
  *between_operators = static_cast<int>(at::get_num_interop_threads());
} catch (...) {  // The counts stay as they were.
}

bool has_backend(Backend backend) noexcept {
  static_assert(c10::DeviceType(Backend::kCuda) == c10::kCUDA && c10::DeviceType(Backend::kXpu) == c10::kXPU &&
                c10::DeviceType(Backend::kMtia) == c10::kMTIA &&
                c10::DeviceType(Backend::kPrivateUse) == c10::kPrivateUse1);
  return c10::impl::hasDeviceGuardImpl(c10::DeviceType(backend));
}

bool connect(const Host& given) {
  host = given;
  schema_offset = find_schema_offset();
  // Never removed, because the core's table of operators outlasts every recording.
  [[maybe_unused]] static const auto* const volatile watching = new c10::RegistrationHandleRAII(
      c10::Dispatcher::singleton().addRegistrationListener(std::make_unique<SchemaWatcher>()));
  return true;
}

constexpr TorchHook kHook{TORCH_VERSION, set_callback, count_threads, has_backend, has_callback};

}  // namespace
}  // namespace opscope::hooks

const void* opscope_torch_hook(uint32_t abi_version, const void* host) {
  if (abi_version != opscope::hooks::kAbiVersion) return nullptr;
  // A static initialiser runs once, however many threads load the hook at the same time.
  [[maybe_unused]] static const bool connected =
      opscope::hooks::connect(*static_cast<const opscope::hooks::Host*>(host));
  return &opscope::hooks::kHook;
}

// The collectives hook, which reports each call of a c10d operator, with its process group, and the completion of the
// work that the call starts.
//
// A RecordFunction callback could see the group only by having LibTorch box the inputs of every operator. Instead, each
// c10d operator gets a kernel for the BackendSelect dispatch key. That key is in every call's key set, and the c10d
// operators do not use it themselves.

// RecordFunction's members depend on NDEBUG, and every published LibTorch is built with it.
#ifndef NDEBUG
#define NDEBUG
#endif

#include "collectives_abi.hpp"

#if __has_include(<torch/csrc/distributed/c10d/ProcessGroup.hpp>)

#include <ATen/record_function.h>
#include <c10/util/ThreadLocalDebugInfo.h>
#include <torch/library.h>

#include <algorithm>
#include <atomic>
#include <optional>
#include <string_view>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <type_traits>

namespace opscope::hooks::collectives_part {
namespace {

constexpr std::string_view kPrefix = "c10d::";
constexpr std::string_view kSlotName = "opscope collective";

// Set before the kernels are registered. The dispatcher's lock publishes it.
CollectivesHost host{};

// Returns our key in ThreadLocalDebugInfo. DebugInfoKind is an enumeration in older versions of torch, and the address
// of a name in newer ones.
template <typename Kind = c10::DebugInfoKind>
Kind slot() {
  if constexpr (std::is_enum_v<Kind>) {
    return static_cast<Kind>(0xc6);
  } else {
    return Kind(&kSlotName);
  }
}

// A collective whose span is still open. Every backend ends a RecordFunction when its work is complete, and does so
// under the thread-local state of the original call. A Pending is stored in that state, so note_end() can find it. It
// ends the span once the call has returned and all of its work has ended.
class Pending final : public c10::DebugInfoBase {
 public:
  explicit Pending(uint64_t key) : key_(key) {}
  Pending(const Pending&) = delete;
  Pending& operator=(const Pending&) = delete;
  ~Pending() override {
    if (awaited_.load(std::memory_order_relaxed) > 0) host.end(key_);
  }

  void work_ended() { settle(1); }
  void call_returned(int64_t works) { settle(kUnknownWorks - works); }

 private:
  static constexpr int64_t kUnknownWorks = int64_t{1} << 40;

  void settle(int64_t count) {
    const int64_t before = awaited_.fetch_sub(count, std::memory_order_relaxed);
    if (before > 0 && before <= count) host.end(key_);
  }

  const uint64_t key_;
  std::atomic<int64_t> awaited_{kUnknownWorks};  // Only picks the thread that ends the span, so relaxed is enough.
};

void note_end(const void* function) noexcept {
  if (!static_cast<const at::RecordFunction*>(function)->isAsync()) return;
  if (auto* pending = c10::ThreadLocalDebugInfo::get(slot())) static_cast<Pending*>(pending)->work_ended();
}

struct Payload {
  uint64_t bytes = 0;
  std::optional<c10::DeviceType> device;

  void add(const c10::IValue& value) {
    if (value.isList()) {
      for (const c10::IValue& item : value.toListRef()) add(item);
    } else if (value.isTensor() && value.toTensor().defined()) {
      const at::Tensor& tensor = value.toTensor();
      device = tensor.device().type();
      if (tensor.layout() == c10::kStrided) bytes += tensor.nbytes();
    }
  }
};

// Returns the group's global ranks, or nothing. Older versions have no getBackendOptions(), and a backend that wraps
// another may not forward it.
template <typename Backend>
auto ranks_of(Backend& backend, int /*preferred*/) -> decltype(backend.getBackendOptions()->global_ranks_in_group) try {
  const auto options = backend.getBackendOptions();
  return options ? options->global_ranks_in_group : std::vector<uint64_t>();
} catch (const std::exception&) {
  return {};
}
template <typename Backend>
std::vector<uint64_t> ranks_of(Backend& /*backend*/, ...) {
  return {};
}

struct StartedCall {
  uint64_t key = 0;
  c10::intrusive_ptr<c10d::Backend> gloo;  // Gloo may start several works for one call; its count tells how many.
  int64_t earlier_calls = 0;
  bool only_queues = false;  // The call only queues a GPU kernel, whose own span shows the completion.
};

StartedCall begin(const c10::FunctionSchema& schema, const torch::jit::Stack& stack) noexcept try {
  const auto arguments = torch::jit::last(stack, schema.arguments().size());
  const auto group_at = static_cast<size_t>(schema.argumentIndexWithName("process_group").value_or(0));
  if (group_at == 0) return {};
  // The input is the last tensor argument before the group. In a scatter, only the root has an input.
  Payload payload;
  for (size_t at = group_at; at-- > 0 && !payload.device;) payload.add(arguments[at]);
  if (!payload.device || payload.device == c10::kMeta) return {};

  const auto group = arguments[group_at].toCustomClass<c10d::ProcessGroup>();
  const auto backend = group->getBackend(*payload.device);
  const std::string name = backend->getBackendName();
  // Other backends may throw from the queries below. New versions give "nccl2" to a job that asks for "nccl".
  const bool is_nccl = name == "nccl" || name == "nccl2";
  const bool is_known = name == "gloo" || is_nccl;
  const int64_t earlier_calls = is_known ? static_cast<int64_t>(backend->getSequenceNumberForGroup()) : -1;
  const auto ranks = is_known ? ranks_of(*backend, 0) : std::vector<uint64_t>();
  const uint64_t key =
      host.begin({schema.name().c_str() + kPrefix.size(), name.c_str(), group->getGroupName().c_str(), earlier_calls,
                  payload.bytes, static_cast<uint32_t>(backend->getSize()), ranks.data(), ranks.size()});
  return {key, name == "gloo" ? backend : c10::intrusive_ptr<c10d::Backend>(), earlier_calls, is_nccl};
} catch (...) {  // The operator itself reports what is wrong with its arguments.
  return {};
}

void intercept(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
  keys = keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, c10::DispatchKey::BackendSelect);
  const StartedCall started = begin(op.schema(), *stack);
  if (started.key == 0) return op.redispatchBoxed(keys, stack);

  const auto pending = std::make_shared<Pending>(started.key);
  std::weak_ptr<c10::ThreadLocalDebugInfo> state;
  {
    const c10::DebugInfoGuard guard(slot(), pending);
    state = c10::ThreadLocalDebugInfo::current();
    op.redispatchBoxed(keys, stack);
  }
  // Work that is still running holds a reference to the state, so an expired state means that none is.
  const int64_t counted =
      started.gloo ? static_cast<int64_t>(started.gloo->getSequenceNumberForGroup()) - started.earlier_calls : 1;
  pending->call_returned(started.only_queues || state.expired() ? 0 : std::max<int64_t>(counted, 1));
}

bool connect(const CollectivesHost& given) {
  host = given;
  // Never removed: another thread may be inside a kernel, and the calls must be counted between recordings too.
  static auto* const volatile library =
      new torch::Library(torch::Library::IMPL, "c10d", c10::DispatchKey::BackendSelect, __FILE__, __LINE__);
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
    const auto op = name.name.rfind(kPrefix, 0) == 0 && name.overload_name.empty()
                        ? c10::Dispatcher::singleton().findSchema(name)
                        : std::nullopt;
    if (op && op->schema().argumentIndexWithName("process_group") &&
        !op->hasKernelForDispatchKey(c10::DispatchKey::BackendSelect)) {
      library->impl(name.name.c_str(), torch::CppFunction::makeFromBoxedFunction<intercept>());
    }
  }
  return true;
}

constexpr CollectivesPart kPart{note_end};

}  // namespace
}  // namespace opscope::hooks::collectives_part

const void* opscope_torch_collectives(uint32_t abi_version, const void* host) try {
  namespace part = opscope::hooks::collectives_part;
  if (abi_version != opscope::hooks::kAbiVersion) return nullptr;
  // A static initialiser runs once, however many threads load the part at the same time.
  [[maybe_unused]] static const bool connected =
      part::connect(*static_cast<const opscope::hooks::CollectivesHost*>(host));
  return &part::kPart;
} catch (...) {  // The core has a C++ runtime of its own, so no exception may cross.
  return nullptr;
}

#endif

// Every instruction of step_callbacks() and end_quickly() is paid for each operator. Count them with
// `make bench BENCH_FLAGS="--only instructions"`.
#include "hooks/operators/direct/direct.hpp"

#include <atomic>
#include <utility>

#include "hooks/operators/direct/wrapper.hpp"
#include "hooks/operators/operator_names.hpp"
#include "hooks/operators/operators.hpp"
#include "recording/write/gate.hpp"

namespace opscope::hooks::direct {
namespace {

using recording::read_counter;
using recording::SpanWriter;

constexpr uint32_t kOperatorScope = 0;  // at::RecordScope::FUNCTION, which every operator asks for.

enum Need : uint8_t { kOnlyTop = 1, kObservers = 2, kInputs = 4, kSequenceNumbers = 8 };

struct alignas(64) State {
  // Its release store publishes `libtorch` and the wrapped operators. A thread that is still in step_callbacks() from
  // the previous recording may see the old value or the new one.
  std::atomic<uint8_t> needs;
  LibTorchFacts libtorch;
};
constinit State state{};

// While this thread runs the trial, it holds the hash of the wrapped call's inputs.
constinit thread_local uint64_t* trial_hash = nullptr;

void* answer_none(void* answer) noexcept {
  static_cast<char*>(answer)[state.libtorch.callbacks.has_value_offset] = 0;
  return answer;
}

size_t callbacks_version() noexcept { return __atomic_load_n(state.libtorch.callbacks.version, __ATOMIC_RELAXED); }

// Whether LibTorch would run opscope's callback on this thread, and no other.
bool is_alone(const DirectThread& thread) noexcept {
  return thread.alone_version == callbacks_version() && thread.callbacks->only_global_ones_run();
}

// Each thread examines each version for itself. LibTorch then also refreshes the thread's copy of the list, so that the
// thread does not need LibTorch's lock for that after a fork.
bool examine_callbacks(DirectThread& thread) noexcept {
  const LibTorchFacts& libtorch = state.libtorch;
  const size_t version = callbacks_version();
  if (thread.examined_version == version) return false;
  thread.callbacks = libtorch.part->thread_callbacks();
  if (!thread.callbacks->only_global_ones_run()) return false;
  thread.examined_version = version;
  thread.number = libtorch.part->thread_number();
  if (libtorch.part->has_one_callback() && libtorch.hook->has_callback()) thread.alone_version = version;
  return is_alone(thread);
}

const char* name_of(const void* call) noexcept { return static_cast<const WrappedCall*>(call)->op->facts().name; }

Call describe(const WrappedCall& call) noexcept {
  return {&call, name_of, call.sequence_number, opscope_direct_thread.number, false, false};
}

void end_unrecorded(WrappedCall& /*call*/, bool /*has_returned*/) noexcept {}

[[gnu::noinline]] void end_slowly(WrappedCall& call) noexcept { operator_host().end_operator(&call); }

[[gnu::flatten]] void end_quickly(WrappedCall& call, bool /*has_returned*/) noexcept {
  if (!recording::gate::try_with_writer([&](SpanWriter& writer, size_t used) {
        return writer.try_end<read_counter>(used, reinterpret_cast<recording::Key>(&call));
      })) [[unlikely]] {
    end_slowly(call);
  }
}

void end_with_observers(WrappedCall& call, bool has_returned) noexcept {
  if (!has_returned) call.returned = nullptr;
  end_dispatched(describe(call), &call);
}

// Returns false, and records nothing, if the callback must serve this call. That includes a thread's first operator,
// which may have to start a forked child's recording.
bool begin_with_observers(const WrappedOperator& op, WrappedCall& call) noexcept {
  if (!recording::gate::is_registered()) return false;
  recording::Head begin = op.begin.load(std::memory_order_acquire);
  if (begin == 0) [[unlikely]] {
    begin = operator_names::begin_for(op.facts().name);
    if (begin == 0) return false;
    op.begin.store(begin, std::memory_order_release);
  }
  const uint8_t needs = state.needs.load(std::memory_order_relaxed);
  const DirectPart& part = *state.libtorch.part;
  call.op = &op;
  call.inputs_hash = (needs & kInputs) != 0 ? part.hash_inputs(op.facts(), call.arguments()) : 0;
  if ((needs & kInputs) != 0 && call.inputs_hash == 0) return false;
  call.sequence_number = (needs & kSequenceNumbers) != 0 ? part.sequence_number() : -1;
  call.end = end_with_observers;
  begin_dispatched(recording::argument_of(begin), describe(call), &call);
  return true;
}

[[gnu::noinline]] void* begin_slowly(void* answer, const WrappedOperator& op) {
  DirectThread& thread = opscope_direct_thread;
  WrappedCall& call = *thread.pending.call;
  if (is_alone(thread) || (trial_hash == nullptr && examine_callbacks(thread))) [[likely]] {
    if (begin_with_observers(op, call)) return answer_none(answer);
  } else if (trial_hash != nullptr) {
    *trial_hash = state.libtorch.part->hash_inputs(op.facts(), call.arguments());
    return answer_none(answer);
  }
  return state.libtorch.step_callbacks(answer, kOperatorScope);
}

// The usual case: no observer, a known name and a chunk that has room.
template <bool kTopOnly>
void* begin_quickly(void* answer, const WrappedOperator& op, const DirectThread& thread) {
  WrappedCall& call = *thread.pending.call;
  const recording::Head begin = op.begin.load(std::memory_order_acquire);
  if (is_alone(thread) && begin != 0 && recording::gate::try_with_writer([&](SpanWriter& writer, size_t used) {
        if (kTopOnly && writer.is_in_operator(true)) return call.end = end_unrecorded, true;
        return writer.try_begin<read_counter>(used, begin, &call) && (call.end = end_quickly, true);
      })) [[likely]] {
    return answer_none(answer);
  }
  return begin_slowly(answer, op);
}

[[gnu::noinline, gnu::flatten]] void* begin_if_outermost(void* answer, const WrappedOperator& op,
                                                         const DirectThread& thread) {
  return begin_quickly<true>(answer, op, thread);
}

}  // namespace

// A note can be stale, if the slots were restored just after the wrapper had left it. So the caller's address is
// checked too.
[[gnu::flatten]] void* step_callbacks(void* answer, uint32_t scope) {
  const uint8_t needs = state.needs.load(std::memory_order_acquire);
  DirectThread& thread = opscope_direct_thread;
  const WrappedOperator* op = std::exchange(thread.pending.op, nullptr);
  if (op == nullptr || reinterpret_cast<uintptr_t>(__builtin_return_address(0)) - op->function >= op->code_size)
      [[unlikely]] {
    return state.libtorch.step_callbacks(answer, scope);
  }
  if (needs == 0) [[likely]] {
    return begin_quickly<false>(answer, *op, thread);
  }
  return needs == kOnlyTop ? begin_if_outermost(answer, *op, thread) : begin_slowly(answer, *op);
}

void connect(const LibTorchFacts& facts) noexcept {
  state.libtorch = facts;
  state.needs.store(0, std::memory_order_release);
}

void configure(const Callback& callback, bool needs_sequence_numbers) noexcept {
  state.needs.store(
      static_cast<uint8_t>((callback.top_only ? kOnlyTop : 0) | (callback.observed ? kObservers : 0) |
                           (callback.inputs ? kInputs : 0) | (needs_sequence_numbers ? kSequenceNumbers : 0)),
      std::memory_order_release);
}

bool passes_trial(void* wrapped_as_strided) noexcept {
  uint64_t seen = 0;
  trial_hash = &seen;
  const uint64_t expected = state.libtorch.part->call_as_strided(wrapped_as_strided);
  trial_hash = nullptr;
  return expected != 0 && seen == expected;
}

}  // namespace opscope::hooks::direct

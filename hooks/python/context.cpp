#include "hooks/python/context.hpp"

#include <atomic>

#include "base/failure.hpp"
#include "hooks/limit_hits.hpp"
#include "hooks/python/autograd.hpp"
#include "hooks/python/frames.hpp"
#include "hooks/python/greenlets.hpp"
#include "hooks/python/modules.hpp"
#include "hooks/python/stacks.hpp"
#include "recording/format/python_records.hpp"
#include "recording/write/gate.hpp"

namespace opscope::hooks {
namespace python {
namespace {

using recording::RecordKind;
using recording::SpanWriter;

struct alignas(4) Wanted {
  bool stacks;
  bool modules;
  bool only_top;
  bool padding;
};
// Set while the gate is closed; opening the gate publishes it. A late call from the previous recording may see the old
// value or the new one.
constinit std::atomic<Wanted> context_wanted{};

// The origin of this thread's latest outermost operator. Autograd nodes that are created inside that operator share it.
constinit thread_local Origin outermost_origin{};
// A span without a module record inherits the module of the scope around it. Until some scope (or other keyed span) on
// this thread has had a module, there is nothing to inherit, so records that say "no module" can be left out.
constinit thread_local bool may_inherit_module = false;

void describe_origin(SpanWriter& writer, const Backward& backward, Wanted wanted, bool dispatched) {
  const uint32_t flag = backward.node != nullptr ? recording::kInBackwardPass : 0;
  Origin origin;
  if (wanted.modules) {
    origin.module = current_module(backward);
    const uint32_t argument = origin.module | flag;
    if (argument != 0 || may_inherit_module) writer.describe(RecordKind::kModule, argument);
    if (argument != 0 && !dispatched) may_inherit_module = true;
  }
  if (wanted.stacks) {
    origin.stack = current_stack(backward.origin.stack);
    writer.describe(RecordKind::kStack, origin.stack | flag);
  }
  outermost_origin = origin;
}

bool is_numbered_forward(const Call& call) { return call.sequence_number >= 0 && !call.is_backward_function; }

uint64_t first_node_of(const Call& call) {
  return recording::node_id(call.thread, static_cast<uint64_t>(call.sequence_number));
}

// Used only with greenlets: the outermost operator or autograd.Function that is open on this thread, and the Python
// frame that called it.
struct OuterCall {
  const void* function;
  uintptr_t frame;
  uint32_t epoch;  // A disable cuts the call without an end, so it is valid only in this epoch.
};
constinit thread_local OuterCall outer_call{};

// Counts the operators that run while another greenlet is suspended inside an operator. Spans nest by thread, so these
// wrongly appear to be inside the suspended operator.
[[gnu::noinline]] void watch_for_switches(const ObservedCall& observed) noexcept {
  if (!observed.dispatched && (observed.call.is_scope || !is_numbered_forward(observed.call))) return;
  recording::gate::with_writer([&](SpanWriter& writer, uint32_t epoch) {
    if (outer_call.function == nullptr || outer_call.epoch != epoch || !writer.is_in_operator(true, 1)) {
      outer_call = {observed.call.function, FrameReader(*layout()).innermost(), epoch};
    } else if (outer_call.frame != 0 && !greenlets::is_running(outer_call.frame)) {
      count_hit(Limit::kGreenletSwitches);
    }
  });
}

[[gnu::flatten]] void begin_in_context(const ObservedCall& observed) noexcept {
  if (has_greenlets()) [[unlikely]] {
    watch_for_switches(observed);
  }
  if (observed.dispatched && !observed.outermost) return;
  // Frames are read inside the gate, so the stop at exit waits for the read to finish before Python frees the frames.
  recording::gate::with_writer([&](SpanWriter& writer, uint32_t /*epoch*/) {
    const Call& call = observed.call;
    const Wanted wanted = context_wanted.load(std::memory_order_relaxed);
    const Backward backward = running_backward();
    if (observed.outermost) describe_origin(writer, backward, wanted, observed.dispatched);
    if (observed.dispatched) return;
    // A custom autograd.Function always creates one node, whose number is the call's sequence number.
    if (is_numbered_forward(call)) set_origin(first_node_of(call), outermost_origin);
    // With level=top, the node's own span is filtered out, and only the engine's span around it is recorded.
    if (backward.id != 0 && (call.is_backward_function || (wanted.only_top && !call.is_scope))) {
      writer.describe(RecordKind::kBackward, 0, {backward.id, 0});
      if (backward.origin.module == 0 && backward.origin.stack == 0 && is_forgotten(backward.id)) {
        count_hit(Limit::kBackwardOrigins);
      }
    }
  });
}

void write_forward(uint64_t node_id) {
  recording::gate::with_writer(
      [&](SpanWriter& writer, uint32_t /*epoch*/) { writer.describe(RecordKind::kForward, 0, {node_id}); });
}

// Finds the autograd nodes that an operator created. Its sequence number alone does not tell: an operator that creates
// no node still carries the next node's number, and so do the operators around the one that creates it. The creator is
// the first operator to end after the number was used.
void end_in_context(const ObservedCall& observed) noexcept {
  const Call& call = observed.call;
  if (has_greenlets() && call.function == outer_call.function) outer_call = {};
  if (!is_numbered_forward(call)) return;
  const uint64_t next = recording::node_id(call.thread, next_node_number());
  const uint64_t first = first_node_of(call);
  if (!observed.dispatched) {
    if (first < next) write_forward(first);
    return;
  }
  for (uint64_t id = first; id < next; ++id) {
    if (set_origin(id, outermost_origin)) write_forward(id);
  }
}

class ContextTracer final : public Tracer {
 public:
  const Observer* observer() const override {
    static constexpr Observer kObserver{
        .begin = begin_in_context, .end = end_in_context, .needs_sequence_numbers = true};
    return &kObserver;
  }
};

}  // namespace
}  // namespace python

std::unique_ptr<Tracer> make_python_context_tracer(const TracerSettings& settings, Metadata& /*metadata*/) {
  if (!settings.stacks && !settings.modules) return nullptr;
  if (python::find_api() == nullptr && !settings.forked) {
    warn("this process has no Python interpreter, so modules and stacks are not recorded");
  }
  python::load_autograd();
  python::context_wanted.store({settings.stacks, settings.modules, settings.filter.level == Level::kTop, false},
                               std::memory_order_relaxed);
  return std::make_unique<python::ContextTracer>();
}

}  // namespace opscope::hooks

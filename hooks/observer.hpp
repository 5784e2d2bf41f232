// The interface through which a tracer sees each operator and scope that LibTorch reports and the filter accepts.
//
// An observer is called on the operator's thread, outside gate::with_writer(), so it may block without delaying a stop.
// For the same reason a call can arrive after the tracer is destroyed, so an observer and everything that it uses must
// last as long as the process. A span that is cut by a disable gets no call of `end`.
#pragma once

#include <span>

#include "hooks/torch/abi.hpp"

namespace opscope::hooks {

struct WrappedCall;

struct ObservedCall {
  const Call& call;
  bool dispatched;  // If false, it is a scope, an autograd node or the like, and may end on another thread.
  bool outermost;   // It is not inside any dispatched operator that is being recorded.
  // Set if the direct hook saw the call. `call.function` then only identifies the call, and is no RecordFunction.
  const WrappedCall* wrapped = nullptr;
};

struct Observer {
  // Called after the begin record, so SpanWriter::describe() adds to this span. Any of the three functions may be null.
  void (*begin)(const ObservedCall& observed) noexcept = nullptr;
  // Called before the end record. The span of a dispatched operator is then the innermost on this thread.
  void (*end)(const ObservedCall& observed) noexcept = nullptr;
  // Called at the begin of a dispatched operator that the filter leaves out.
  void (*hidden)(const ObservedCall& observed) noexcept = nullptr;
  bool sees_dispatched = true;  // If false, the observer adds no cost to dispatched operators.
  bool needs_inputs = false;
  bool needs_outputs = false;
  bool needs_sequence_numbers = false;
  // Set this, to the reason that users should see, if the observer reads the RecordFunction of dispatched operators.
  const char* needs_callback = nullptr;
};

inline constexpr size_t kMaxObservers = 7;

// The observers see begins in this order, and ends in the reverse order. If the gate is open, an observer may get the
// end of a call without its begin.
void set_observers(std::span<const Observer* const> observers);

}  // namespace opscope::hooks

// The core's half of the operator tracer: the functions that hooks/torch/hook.cpp calls, on any thread, at the begin
// and end of each operator. They apply the filter, write the records and call the observers.
#pragma once

#include "hooks/observer.hpp"
#include "hooks/torch/abi.hpp"
#include "recording/format/layout.hpp"

namespace opscope::hooks {

const Host& operator_host();

// The begin and end of a dispatched operator, for either hook. `wrapped` is null for the callback.
void begin_dispatched(recording::NameId name, const Call& call, const WrappedCall* wrapped) noexcept;
void end_dispatched(const Call& call, const WrappedCall* wrapped) noexcept;

}  // namespace opscope::hooks

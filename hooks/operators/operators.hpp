// The core's half of the operator tracer: the functions that hooks/torch/hook.cpp calls, on any thread, at the begin
// and end of each operator. They apply the filter, write the records and call the observers.
#pragma once

#include "hooks/torch/abi.hpp"

namespace opscope::hooks {

const Host& operator_host();

}  // namespace opscope::hooks

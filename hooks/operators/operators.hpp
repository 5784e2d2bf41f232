// The core's half of the operator tracer: the hot path that the LibTorch hook calls, on any thread.
#pragma once

#include "hooks/torch/abi.hpp"

namespace opscope::hooks {

const Host& operator_host();

}  // namespace opscope::hooks

// The hot path: callbacks that LibTorch calls directly, on any thread, when no pattern or observer is in use. They
// record a known operator into a chunk that has room, and leave every other case to the hook's general callbacks.
#pragma once

#include "hooks/torch/abi.hpp"

namespace opscope::hooks {

// As Host::fast_path.
Callbacks make_fast_path(Callbacks general, size_t schema_offset, bool top_only) noexcept;

}  // namespace opscope::hooks

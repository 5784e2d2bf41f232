// The hot path: RecordFunction callbacks that LibTorch calls directly, on any thread, when no name pattern or observer
// is in use. They handle the usual case, a known operator and a chunk that has room, and pass every other call to the
// hook's general callbacks.
#pragma once

#include "hooks/torch/abi.hpp"

namespace opscope::hooks {

// Implements Host::fast_path; see hooks/torch/abi.hpp.
Callbacks make_fast_path(Callbacks general, size_t schema_offset, bool top_only) noexcept;

}  // namespace opscope::hooks

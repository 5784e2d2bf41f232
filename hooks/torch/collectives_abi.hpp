// The binary interface of the collectives hook, which sees torch.distributed's calls. See abi.hpp for the rules. Any
// thread may call these.
#pragma once

#include <cstddef>
#include <cstdint>

#include "abi.hpp"

namespace opscope::hooks {

struct CollectiveCall {
  const char* operation;  // The operator's name after "c10d::".
  const char* backend;
  const char* group;
  int64_t earlier_calls;  // The backend's count of calls in this group, or -1 if it keeps none.
  uint64_t bytes;
  uint32_t group_size;
  const uint64_t* ranks;  // Null if the group is the whole world, or the backend does not tell.
  size_t rank_count;
};

struct CollectivesHost {
  // Called for every collective, even while recording is disabled. Returns the key of its span, or 0 if it has none.
  uint64_t (*begin)(const CollectiveCall& call) noexcept;
  void (*end)(uint64_t key) noexcept;
};

struct CollectivesPart {
  // The core calls this at the end of each at::RecordFunction that is not a dispatched operator.
  void (*note_end)(const void* function) noexcept;
};

}  // namespace opscope::hooks

extern "C" __attribute__((visibility("default"))) opscope::hooks::PartEntry opscope_torch_collectives;

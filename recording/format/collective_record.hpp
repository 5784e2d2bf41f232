// The layout of a kCollective record. docs/context-records.md specifies it; change the two together.
#pragma once

#include <cstdint>

#include "recording/format/layout.hpp"

namespace opscope::recording {

// Followed by the collective's name.
struct CollectiveRecord {
  uint64_t sequence;  // Counts from 1. 0 if it has none.
  uint64_t bytes;
  NameId group;  // A detail: the group's name.
  NameId ranks;  // A detail: its ranks, in 32 bits each. 0 if they are unknown.
  uint32_t group_size;
  uint32_t unused;
};

static_assert(sizeof(CollectiveRecord) == 32);

}  // namespace opscope::recording

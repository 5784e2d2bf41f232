// The layout of a kCollective record. docs/context-records.md specifies it; change the two together.
#pragma once

#include <cstdint>

#include "recording/format/layout.hpp"

namespace opscope::recording {

// Followed by the collective's name.
struct CollectiveRecord {
  uint64_t sequence;  // Counts the group's collectives from 1. 0 if this call has no number.
  uint64_t bytes;
  NameId group;  // The id of a detail that holds the group's name.
  NameId ranks;  // The id of a detail that holds the group's ranks, 32 bits each. 0 if they are unknown.
  uint32_t group_size;
  uint32_t unused;
};

static_assert(sizeof(CollectiveRecord) == 32);

}  // namespace opscope::recording

// How much of the heap the process holds.
#pragma once

#include <malloc.h>

#include <cstddef>

namespace opscope::tests {

// Returns 0 under a sanitizer, which replaces malloc's heap with its own.
inline size_t heap_in_use() {
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

}  // namespace opscope::tests

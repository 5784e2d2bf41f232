// Tells when Python frees a code object. A new one may then get the same address, so whatever was cached about that
// address is stale. opscope holds no reference to a code object, because that would change when the job frees it.
//
// Any thread may call these functions. The GIL orders the changes: they happen before any new code at the address runs.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "base/word_cache.hpp"

namespace opscope::hooks::python {

namespace code_lifetimes {
inline std::array<std::atomic<bool>, 1 << 16> marks{};
inline std::array<std::atomic<uint32_t>, 1 << 12> versions{};
inline std::atomic<uint64_t> marked_frees{1};
inline std::atomic<uint64_t> all_frees{0};

template <typename Table>
auto& slot_of(Table& table, uintptr_t code) {
  return table[mix_word(0, code) % table.size()];
}
}  // namespace code_lifetimes

// Starts watching, for the life of the process. Needs the GIL.
void watch_code_lifetimes();

// For a thread that reads its own frames, whose code cannot be freed meanwhile. The generation changes when a marked
// code object is freed.
inline void mark_code(uintptr_t code) {
  code_lifetimes::slot_of(code_lifetimes::marks, code).store(true, std::memory_order_relaxed);
}
inline uint64_t code_generation() { return code_lifetimes::marked_frees.load(std::memory_order_acquire); }

// For a thread that reads the frames of others. The version changes when the code object at this address is freed.
inline uint32_t code_version(uintptr_t code) {
  return code_lifetimes::slot_of(code_lifetimes::versions, code).load(std::memory_order_acquire);
}
inline uint64_t freed_code_count() { return code_lifetimes::all_frees.load(std::memory_order_acquire); }

}  // namespace opscope::hooks::python

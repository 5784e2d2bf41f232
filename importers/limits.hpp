// Limits on what the importers accept, so that a damaged or hostile file cannot use much time or memory. Each limit is
// far above what real traces need.
#pragma once

#include <cstddef>
#include <cstdint>

namespace opscope::importers {

inline constexpr size_t kMaxNesting = 256;
inline constexpr size_t kMaxStringBytes = 16 << 20;
// The largest size of one event, one node of a Paddle dump, or one top-level JSON value other than the list of events.
inline constexpr size_t kMaxItemBytes = 64 << 20;
// The longest list of an operator's inputs or outputs that is parsed into values, which take many times the memory of
// their text. A longer list stays a plain argument, and is counted as a limit hit.
inline constexpr size_t kMaxValueListBytes = 1 << 20;

// A file may decompress to kMaxInflation times its size, plus kInflationExemptBytes so that small files always pass.
// Real traces compress 10 to 30 times, while a crafted zstd file can exceed 30,000.
inline constexpr uint64_t kMaxInflation = 500;
inline constexpr uint64_t kInflationExemptBytes = 32 << 20;

// The range of accepted timestamps, which ends in the year 2116. Within it, no sum or difference of two times
// overflows.
inline constexpr int64_t kLatestNs = (int64_t{1} << 62) - 1;
inline constexpr int64_t kEarliestNs = -(int64_t{1} << 60);

}  // namespace opscope::importers

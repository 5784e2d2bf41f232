// Counts the operators that events could not time, by cause. Any thread may call these.
#pragma once

#include <cstdint>
#include <string>

namespace opscope::hooks {

enum class Untimed : uint8_t { kCaptured, kNoEvents, kUnforeseen, kUnfinished, kFailed };

void count_untimed(Untimed cause, uint64_t spans = 1) noexcept;

// Says how many there were of each since the last call. Empty if there were none.
std::string take_untimed();

}  // namespace opscope::hooks

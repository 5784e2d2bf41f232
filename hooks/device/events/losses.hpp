// Counts the operators that the events tracer could not time, by cause. Any thread may call these.
#pragma once

#include <cstdint>
#include <string>

namespace opscope::hooks {

enum class Untimed : uint8_t { kCaptured, kNoEvents, kUnforeseen, kUnfinished, kFailed };

void count_untimed(Untimed cause, uint64_t spans = 1) noexcept;

// Returns the counts as text, and resets them. The text is empty if every operator was timed.
std::string take_untimed();

}  // namespace opscope::hooks

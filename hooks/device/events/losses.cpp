#include "hooks/device/events/losses.hpp"

#include <fmt/format.h>

#include <array>
#include <atomic>

#include "hooks/tracks.hpp"

namespace opscope::hooks {
namespace {

constexpr std::array kUntimedMeanings{"captured into a graph", "found every event in use",
                                      "used a device that was not known beforehand", "did not finish in time",
                                      "met an error of the backend"};

// They publish nothing, so relaxed order is enough.
constinit std::array<std::atomic<uint64_t>, kUntimedMeanings.size()> untimed_counts{};

}  // namespace

void count_untimed(Untimed cause, uint64_t spans) noexcept {
  if (spans == 0) return;
  untimed_counts[static_cast<size_t>(cause)].fetch_add(spans, std::memory_order_relaxed);
  tracks::count_lost(spans);
}

std::string take_untimed() {
  std::string text;
  for (size_t cause = 0; cause < untimed_counts.size(); ++cause) {
    if (const uint64_t count = untimed_counts[cause].exchange(0, std::memory_order_relaxed); count != 0) {
      text += fmt::format("{}{} {}", text.empty() ? "" : ", ", count, kUntimedMeanings[cause]);
    }
  }
  return text;
}

}  // namespace opscope::hooks

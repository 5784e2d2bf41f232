// Waits for a condition that another thread will make true.
#pragma once

#include <chrono>
#include <thread>

namespace opscope::tests {

// Returns false if the condition has not come true in a minute.
template <typename Condition>
[[nodiscard]] bool eventually(Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

}  // namespace opscope::tests

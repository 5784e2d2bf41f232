// Load for the tests of the switch.
#pragma once

#include <atomic>
#include <thread>

#include "tests/support/recordings.hpp"

namespace opscope::tests {

// Threads that run nested operators and scopes until they are destroyed.
class BusyThreads {
 public:
  explicit BusyThreads(int count) {
    for (int index = 0; index < count; ++index) {
      threads_.emplace_back([this] {
        while (!done_.load(std::memory_order_relaxed)) {
          const recording::Key scope = begin_scope("request");
          {
            const Operator outer("outer");
            run_operators("inner", 3);
          }
          hooks::end_keyed(scope);
          std::this_thread::yield();
        }
      });
    }
  }
  ~BusyThreads() { done_ = true; }

 private:
  std::atomic<bool> done_{false};
  std::vector<std::jthread> threads_;
};

}  // namespace opscope::tests

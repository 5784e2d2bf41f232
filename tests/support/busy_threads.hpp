// Background load for the tests that switch the profiler on and off.
#pragma once

#include <atomic>
#include <latch>
#include <thread>

#include "tests/support/recordings.hpp"

namespace opscope::tests {

// Threads that run nested operators and scopes until they are destroyed. All have begun when the constructor returns.
class BusyThreads {
 public:
  explicit BusyThreads(int count) : begun_(count) {
    for (int index = 0; index < count; ++index) {
      threads_.emplace_back([this] {
        for (bool is_first = true; !done_.load(std::memory_order_relaxed); is_first = false) {
          const recording::Key scope = begin_scope("request");
          {
            const Operator outer("outer");
            run_operators("inner", 3);
          }
          hooks::end_keyed(scope);
          if (is_first) begun_.count_down();
          std::this_thread::yield();
        }
      });
    }
    begun_.wait();
  }
  ~BusyThreads() { done_ = true; }

 private:
  std::latch begun_;
  std::atomic<bool> done_{false};
  std::vector<std::jthread> threads_;
};

}  // namespace opscope::tests

#include "base/parallel.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

namespace opscope {
namespace {

// Capped because each thread holds an open file and the buffers for reading it.
constexpr size_t kMaxThreads = 64;

size_t usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? static_cast<size_t>(CPU_COUNT(&cores)) : kMaxThreads;
}

}  // namespace

void in_parallel(size_t count, const std::function<void(size_t)>& work) {
  std::atomic<size_t> next{0};  // Only hands out distinct numbers, so relaxed order is enough.
  const auto take_turns = [&] {
    try {
      for (size_t index = 0; (index = next.fetch_add(1, std::memory_order_relaxed)) < count;) work(index);
    } catch (...) {
      next.store(count, std::memory_order_relaxed);
      throw;
    }
  };
  std::vector<std::future<void>> others;
  const size_t threads = std::min({count, usable_cores(), kMaxThreads});
  // If no thread can be created, std::async's default policy runs the task in get().
  while (others.size() + 1 < threads) others.push_back(std::async(take_turns));
  take_turns();
  for (auto& other : others) other.get();
}

}  // namespace opscope

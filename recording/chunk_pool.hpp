// The bounded pool of chunks. Any thread takes and seals chunks, once per few thousand records; one drain thread
// collects and recycles them. The lock is never held across I/O or an allocation.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <span>
#include <vector>

#include "recording/format.hpp"

namespace opscope::recording {

class ChunkPool {
 public:
  explicit ChunkPool(std::span<Chunk> chunks);

  // Never waits for the drain: null when every chunk is in use.
  Chunk* take() noexcept;
  void seal(Chunk* chunk) noexcept;

  // Waits for a batch of sealed chunks, the timeout or wake(), then replaces `batch` with all of them, oldest first.
  void collect(std::vector<Chunk*>& batch, std::chrono::nanoseconds timeout);
  void recycle(Chunk* chunk) noexcept;
  void wake() noexcept;

  size_t size() const { return size_; }

 private:
  const size_t size_;
  const size_t batch_size_;
  // Only spares a thread that is dropping records the lock, so relaxed order is enough.
  std::atomic<bool> empty_{false};

  std::mutex mutex_;
  std::condition_variable wakeup_;
  std::vector<Chunk*> free_;  // A stack, so that a drain that keeps up touches only a few chunks.
  std::vector<Chunk*> sealed_;
  bool woken_ = false;
};

}  // namespace opscope::recording

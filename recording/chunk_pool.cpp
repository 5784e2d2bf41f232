#include "recording/chunk_pool.hpp"

#include <algorithm>

#include "recording/live_file.hpp"

namespace opscope::recording {

ChunkPool::ChunkPool(std::span<Chunk> chunks)
    : size_(chunks.size()), batch_size_(std::clamp<size_t>(chunks.size() / 8, 1, 8)) {
  free_.reserve(size_);
  sealed_.reserve(size_);
  for (size_t index = size_; index-- > 0;) free_.push_back(&chunks[index]);
}

Chunk* ChunkPool::take() noexcept {
  if (empty_.load(std::memory_order_relaxed)) return nullptr;
  const std::lock_guard lock(mutex_);
  if (free_.empty()) return nullptr;
  Chunk* chunk = free_.back();
  free_.pop_back();
  empty_.store(free_.empty(), std::memory_order_relaxed);
  return chunk;
}

void ChunkPool::seal(Chunk* chunk) noexcept {
  std::unique_lock lock(mutex_);
  sealed_.push_back(chunk);
  // Waking the drain is a system call, so it waits for a batch unless the pool is running out.
  if (sealed_.size() < batch_size_ && free_.size() > batch_size_) return;
  woken_ = true;
  lock.unlock();
  wakeup_.notify_one();
}

void ChunkPool::collect(std::vector<Chunk*>& batch, std::chrono::nanoseconds timeout) {
  batch.clear();
  batch.reserve(size_);
  std::unique_lock lock(mutex_);
  wakeup_.wait_for(lock, timeout, [this] { return woken_; });
  woken_ = false;
  batch.swap(sealed_);
}

void ChunkPool::recycle(Chunk* chunk) noexcept {
  publish(chunk->header.writer, 0U);
  const std::lock_guard lock(mutex_);
  free_.push_back(chunk);
  empty_.store(false, std::memory_order_relaxed);
}

void ChunkPool::wake() noexcept {
  {
    const std::lock_guard lock(mutex_);
    woken_ = true;
  }
  wakeup_.notify_one();
}

}  // namespace opscope::recording

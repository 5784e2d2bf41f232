// The bounded pool of chunks. Any thread takes and seals chunks, once per few thousand records; one drain thread
// collects and recycles them. The lock is never held across I/O or an allocation.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <span>
#include <vector>

#include "recording/format/layout.hpp"
#include "recording/live/live_file.hpp"

namespace opscope::recording {

class ChunkPool {
 public:
  // How many sealed chunks wake the drain. A small pool waits for fewer.
  static constexpr size_t kMaxBatchSize = 16;

  // A ring keeps its sealed chunks, and reuses the oldest. A chunk that a thread still holds is never taken from it.
  ChunkPool(const LiveFile& live, bool ring);

  // Never waits for the drain: null when every chunk is in use.
  Chunk* take() noexcept;
  // `header` is the chunk's final one. The pool keeps it, because the one in the live file may get overwritten.
  void seal(Chunk* chunk, const ChunkHeader& header) noexcept;

  // Waits for a batch of sealed chunks, the timeout or wake().
  void wait(std::chrono::nanoseconds timeout);
  // The oldest sealed chunk, or null.
  Chunk* collect() noexcept;
  // Copies a chunk that was collected. False if its records were damaged in the live file; the header is right anyway.
  bool read(const Chunk* chunk, Chunk& out) const noexcept;
  uint32_t spans_in(const Chunk* chunk) const noexcept { return slots_[index_of(chunk)].header.spans; }
  void recycle(Chunk* chunk) noexcept;
  void wake() noexcept;

  // A chunk as it was at one moment.
  struct Held {
    size_t index;
    uint64_t ticket;
    ChunkHeader header;
  };
  // Every chunk in use: first those that threads are writing, then the sealed ones, newest first.
  std::vector<Held> list();
  // Returns false if the chunk has been reused since it was listed, or was damaged.
  bool copy(const Held& held, Chunk& out);
  // Changes whenever any thread appends a record. The channel does not count.
  uint64_t activity() noexcept;

  bool is_running_out();
  size_t size() const { return chunks_.size(); }

 private:
  struct Slot {
    uint64_t ticket = 0;      // Counts the takes. 0 while free.
    uint32_t generation = 0;  // Of the live file, when the chunk was taken.
    bool sealed = false;
    ChunkHeader header{};  // Once it is sealed.
  };

  size_t index_of(const Chunk* chunk) const { return static_cast<size_t>(chunk - chunks_.data()); }
  Slot& slot_of(const Chunk* chunk) { return slots_[index_of(chunk)]; }
  Chunk* pop_sealed() noexcept;

  const LiveFile& live_;
  const std::span<Chunk> chunks_;
  const bool ring_;
  const size_t batch_size_;
  // Only spares a thread that is dropping records the lock, so relaxed order is enough.
  std::atomic<bool> empty_{false};

  std::mutex mutex_;
  std::condition_variable wakeup_;
  std::vector<Slot> slots_;
  std::vector<Chunk*> free_;    // A stack, so that a drain that keeps up touches only a few chunks.
  std::vector<Chunk*> sealed_;  // A circular queue.
  uint64_t sealed_in_ = 0;
  uint64_t sealed_out_ = 0;
  uint64_t tickets_ = 0;
  uint64_t sealed_by_threads_ = 0;
  bool woken_ = false;
};

}  // namespace opscope::recording

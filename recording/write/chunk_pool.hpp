// A fixed pool of chunks, which is what bounds opscope's memory. A thread takes a chunk, fills it with a few thousand
// records, and seals it. The drain collects the sealed chunks, stores them, and recycles them.
//
// Any thread may take and seal chunks. The lock is never held across I/O or an allocation.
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

  // With `ring` (flight mode), sealed chunks stay in the pool, and take() reuses the oldest one when no chunk is free.
  // A chunk that a thread is still writing is never reused.
  ChunkPool(const LiveFile& live, bool ring);

  // Returns null if every chunk is in use. It never waits for the drain.
  Chunk* take() noexcept;
  // Hands a finished chunk back. `header` is its final header. The pool keeps a private copy of it, because someone may
  // overwrite the one in the live file.
  void seal(Chunk* chunk, const ChunkHeader& header) noexcept;

  // Waits for a batch of sealed chunks, the timeout or wake().
  void wait(std::chrono::nanoseconds timeout);
  // Removes and returns the oldest sealed chunk, or null.
  Chunk* collect() noexcept;
  // Copies a collected chunk to `out`. Returns false if its records were damaged in the live file. `out.header` is
  // correct even then.
  bool read(const Chunk* chunk, Chunk& out) const noexcept;
  uint32_t spans_in(const Chunk* chunk) const noexcept { return slots_[index_of(chunk)].header.spans; }
  void recycle(Chunk* chunk) noexcept;
  void wake() noexcept;

  // Identifies a chunk and its contents at the moment of list().
  struct Held {
    size_t index;
    uint64_t ticket;
    ChunkHeader header;
  };
  // Lists every chunk in use: first the chunks that threads are writing, then the sealed ones, newest first.
  std::vector<Held> list();
  // Copies a listed chunk to `out`. Returns false if the chunk has been reused since it was listed, or was damaged.
  bool copy(const Held& held, Chunk& out);
  // Returns a number that changes whenever any thread appends a record. The channel and samples do not count.
  uint64_t activity() noexcept;

  bool is_running_out();
  size_t size() const { return chunks_.size(); }

 private:
  struct Slot {
    uint64_t ticket = 0;      // The serial number of the take() that gave the chunk out. 0 while it is free.
    uint32_t generation = 0;  // The live file's generation when the chunk was taken.
    bool sealed = false;
    ChunkHeader header{};  // Set when the chunk is sealed.
  };

  size_t index_of(const Chunk* chunk) const { return static_cast<size_t>(chunk - chunks_.data()); }
  Slot& slot_of(const Chunk* chunk) { return slots_[index_of(chunk)]; }
  Chunk* pop_sealed() noexcept;

  const LiveFile& live_;
  const std::span<Chunk> chunks_;
  const bool ring_;
  const size_t batch_size_;
  // Lets a thread that is dropping records skip the lock. It publishes nothing, so relaxed order is enough.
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

// Appends one thread's records to that thread's current chunk, and takes a new chunk from the pool when it is full.
// gate.hpp explains how another thread may take a writer over.
#pragma once

#include <atomic>
#include <limits>
#include <span>
#include <string_view>

#include "recording/format/layout.hpp"
#include "recording/live/live_file.hpp"
#include "recording/write/chunk_pool.hpp"

namespace opscope::recording {

// Where the threads of one recording write.
struct Destination {
  const LiveFile& live;
  ChunkPool& pool;
  std::atomic<uint32_t> writers{0};  // Only hands out distinct numbers, so relaxed order is enough.
};

class ChunkWriter {
 public:
  // A tid of 0 makes this the writer with the number `shared`, which belongs to no thread.
  explicit constexpr ChunkWriter(uint32_t tid, uint32_t shared = kChannelWriter)
      : tid_(tid), number_(tid == 0 ? shared : 0) {}

  // The index of the word where the next record goes. The fast path reads it even while the gate is closed and another
  // thread is using the writer, but then only compares it.
  size_t used() const noexcept { return __atomic_load_n(&used_, __ATOMIC_RELAXED); }

  // The hot path. Appends a record that has no payload. `used` must be the value of used(), and less than kChunkWords.
  // Returns false, and writes nothing, if the time since the previous record does not fit in 31 bits; the caller must
  // then use reserve().
  template <bool kPrefetches = false>
  bool try_put(size_t used, Head head, Ticks now) noexcept {
    const Ticks delta = now - last_;
    if (delta > std::numeric_limits<int32_t>::max()) [[unlikely]] {
      return false;
    }
    last_ = now;
    Chunk& chunk = *chunk_;
    // Storing the two halves separately takes fewer instructions than joining them.
    using Half [[gnu::may_alias]] = uint32_t;
    reinterpret_cast<Half*>(chunk.records.data())[2 * used] = head;
    reinterpret_cast<Half*>(chunk.records.data())[2 * used + 1] = static_cast<uint32_t>(delta);
    if (kPrefetches) prefetch_ahead(chunk, used);
    set_used(chunk, used + 1);
    return true;
  }

  // Makes room for `words` words, and advances the writer's time to `now`. `open` is the thread's stack of open spans,
  // which is repeated at the start of a new chunk. Returns false if the pool is empty: the records are then lost, and
  // the next chunk's header says so.
  bool reserve(size_t words, Ticks now, std::span<const OpenSpan> open) noexcept;
  // These append a record, in the room that reserve() made.
  void put(RecordKind kind, uint32_t argument = 0) noexcept;
  void put(RecordKind kind, uint32_t argument, std::initializer_list<Word> payload) noexcept;
  void put_bytes(RecordKind kind, std::string_view head, std::string_view tail = {}) noexcept;
  void set_flag(ChunkFlag flag) noexcept { publish(chunk_->header.flags, header_.flags |= flag); }

  // Returns the ordinal of a span that has just begun, whether or not it was stored.
  uint64_t count_span() noexcept { return spans_++; }
  void count_dropped_span() noexcept;
  void count_too_deep_span() const noexcept { destination_->live.count_loss(&Losses::too_deep, 1); }

  Ticks last() const { return last_; }
  uint32_t tid() const { return tid_; }

  // Seals the current chunk, and resets the writer for a new destination. With null, the writer stays idle.
  void switch_to(Destination* destination) noexcept;

 private:
  // Prefetches, for writing, a cache line that later records will use. The drain's core was the last to read this
  // chunk, and a store that has to take a line back from that core stalls the job's next atomic operation. A prefetch
  // past the chunk's end does no harm.
  static void prefetch_ahead(const Chunk& chunk, size_t used) noexcept {
    constexpr size_t kAhead = offsetof(Chunk, records) + 256;
#if defined(__x86_64__)
    // The builtin would prefetch only for reading, unless the whole library were built for newer processors.
    asm("prefetchw %c2(%0,%1,8)" : : "r"(&chunk), "r"(used), "i"(kAhead));
#else
    __builtin_prefetch(reinterpret_cast<const char*>(&chunk) + kAhead + used * sizeof(Word), 1);
#endif
  }
  void set_used(Chunk& chunk, size_t used) noexcept {
    __atomic_store_n(&used_, used, __ATOMIC_RELAXED);
    publish(chunk.header.words, static_cast<uint32_t>(used));
  }
  void set_chunk(Chunk* chunk) noexcept;
  void change_chunk(Ticks now, std::span<const OpenSpan> open) noexcept;
  ChunkHeader sealed_header(uint32_t flags) const noexcept;

  Chunk* chunk_ = nullptr;
  size_t used_ = kChunkWords;  // A writer without a chunk looks like one whose chunk is full.
  Ticks last_ = 0;
  uint64_t spans_ = 0;

  Destination* destination_ = nullptr;
  uint32_t tid_;
  uint32_t number_;
  uint64_t sequence_ = 0;
  uint64_t dropped_ = 0;
  Ticks pending_delta_ = 0;  // The time delta that reserve() leaves for the next put().
  bool in_gap_ = false;
  // A private copy of the current chunk's header. The one in the live file is never read back, because someone may
  // overwrite it.
  ChunkHeader header_{};
};

}  // namespace opscope::recording

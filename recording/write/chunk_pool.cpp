#include "recording/write/chunk_pool.hpp"

#include <algorithm>
#include <cstring>

#include "recording/format/records.hpp"
#include "recording/live/bus_errors.hpp"

namespace opscope::recording {
namespace {

// Copies the header of a chunk whose thread may be changing `words` and `flags`. The other fields are fixed once
// `writer` is set.
ChunkHeader header_now(ChunkHeader& live) {
  return {.writer = live.writer,
          .words = std::min<uint32_t>(read_published(live.words), kChunkWords),
          .sequence = live.sequence,
          .first = live.first,
          .last = live.last,
          .spans_before = live.spans_before,
          .dropped_before = live.dropped_before,
          .spans = live.spans,
          .depth = live.depth,
          .flags = read_published(live.flags),
          .tid = live.tid,
          .thread_name = live.thread_name};
}

}  // namespace

ChunkPool::ChunkPool(const LiveFile& live, bool ring)
    : live_(live),
      chunks_(live.chunks()),
      ring_(ring),
      batch_size_(std::clamp<size_t>(size() / 8, 1, kMaxBatchSize)),
      slots_(size()),
      sealed_(size()) {
  free_.reserve(size());
  for (size_t index = size(); index-- > 0;) free_.push_back(&chunks_[index]);
}

Chunk* ChunkPool::pop_sealed() noexcept {
  return sealed_out_ == sealed_in_ ? nullptr : sealed_[sealed_out_++ % size()];
}

Chunk* ChunkPool::take() noexcept {
  if (empty_.load(std::memory_order_relaxed)) return nullptr;
  bus_errors::allow_on_this_thread();
  const std::lock_guard lock(mutex_);
  Chunk* chunk = nullptr;
  if (!free_.empty()) {
    chunk = free_.back();
    free_.pop_back();
  } else if (ring_ && (chunk = pop_sealed()) != nullptr) {
    publish(chunk->header.writer, 0U);
    const ChunkHeader& oldest = slot_of(chunk).header;
    live_.count_loss(&Losses::overwritten, oldest.spans);
    live_.set_loss(&Losses::overwritten_until, std::max(live_.losses().overwritten_until, oldest.last));
  } else {
    empty_.store(true, std::memory_order_relaxed);
    return nullptr;
  }
  slot_of(chunk) = {++tickets_, live_.generation(), false, {}};
  return chunk;
}

void ChunkPool::seal(Chunk* chunk, const ChunkHeader& header) noexcept {
  bus_errors::allow_on_this_thread();
  std::unique_lock lock(mutex_);
  chunk->header.last = header.last;
  chunk->header.spans = header.spans;
  chunk->header.thread_name = header.thread_name;
  publish(chunk->header.flags, header.flags);
  slot_of(chunk).sealed = true;
  slot_of(chunk).header = header;
  if (is_thread_writer(header.writer)) ++sealed_by_threads_;
  sealed_[sealed_in_++ % size()] = chunk;
  if (ring_) {
    empty_.store(false, std::memory_order_relaxed);
    return;
  }
  // Waking the drain costs a system call, so do it only for a full batch, or when the pool is running out.
  if (sealed_in_ - sealed_out_ < batch_size_ && free_.size() > batch_size_) return;
  woken_ = true;
  lock.unlock();
  wakeup_.notify_one();
}

void ChunkPool::wait(std::chrono::nanoseconds timeout) {
  std::unique_lock lock(mutex_);
  wakeup_.wait_for(lock, timeout, [this] { return woken_; });
  woken_ = false;
}

Chunk* ChunkPool::collect() noexcept {
  const std::lock_guard lock(mutex_);
  return pop_sealed();
}

bool ChunkPool::read(const Chunk* chunk, Chunk& out) const noexcept {
  const Slot& slot = slots_[index_of(chunk)];
  out.header = slot.header;
  std::memcpy(out.records.data(), chunk->records.data(), slot.header.words * sizeof(Word));
  return bytes_of(chunk->header) == bytes_of(slot.header) && live_.is_intact(slot.generation) &&
         count_begins(out) == slot.header.spans;
}

void ChunkPool::recycle(Chunk* chunk) noexcept {
  {
    const std::lock_guard lock(mutex_);
    slot_of(chunk) = {};
  }
  publish(chunk->header.writer, 0U);  // Outside the lock: a store to the live file can wait for the disk.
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

std::vector<ChunkPool::Held> ChunkPool::list() {
  std::vector<Held> held;
  held.reserve(size());
  bus_errors::allow_on_this_thread();
  {
    const std::lock_guard lock(mutex_);
    for (size_t index = 0; index < size(); ++index) {
      if (slots_[index].ticket != 0 && read_published(chunks_[index].header.writer) != 0) {
        held.push_back({index, slots_[index].ticket, header_now(chunks_[index].header)});
      }
    }
  }
  const auto order = [](const Held& chunk) { return std::pair((chunk.header.flags & kSealed) == 0, chunk.ticket); };
  std::sort(held.begin(), held.end(), [&](const Held& a, const Held& b) { return order(a) > order(b); });
  return held;
}

bool ChunkPool::copy(const Held& held, Chunk& out) {
  out.header = held.header;
  const std::lock_guard lock(mutex_);
  if (slots_[held.index].ticket != held.ticket) return false;
  std::memcpy(out.records.data(), chunks_[held.index].records.data(), held.header.words * sizeof(Word));
  return live_.is_intact(slots_[held.index].generation);
}

bool ChunkPool::is_running_out() {
  const std::lock_guard lock(mutex_);
  return free_.size() <= size() / 4;
}

uint64_t ChunkPool::activity() noexcept {
  const std::lock_guard lock(mutex_);
  uint64_t activity = (sealed_by_threads_ << 32) + live_.losses().pool_empty;
  for (size_t index = 0; index < size(); ++index) {
    ChunkHeader& header = chunks_[index].header;
    const uint32_t writer = slots_[index].ticket != 0 && !slots_[index].sealed ? read_published(header.writer) : 0;
    if (is_thread_writer(writer)) activity += read_published(header.words);
  }
  return activity;
}

}  // namespace opscope::recording

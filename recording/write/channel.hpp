// Writes the records that belong to no thread's stack, such as kernels and counter values. Any thread may call it, at
// any time.
//
// Unlike the gate, the channel takes a lock. It stays open while the profiler is disabled, because a device's results
// arrive late. It ignores records while there is no recording, and in stats mode.
#pragma once

#include <functional>
#include <mutex>
#include <string_view>

#include "recording/write/chunk_writer.hpp"

namespace opscope::recording {

class Channel {
 public:
  using Post = std::function<void(std::string_view entries)>;

  static Channel& instance();

  // The payload has at most kMaxRecordBytes. A span that finds the pool empty is counted as dropped.
  void put(RecordKind kind, std::string_view head, std::string_view tail = {}) noexcept;
  void count_lost_spans(uint64_t spans) noexcept;
  // Adds a journal entry, which must be small enough for a Mark.
  void post(std::string_view entry) noexcept;

  // Samples have chunks of their own, so that they can be read alone. Returns how many bytes the next record of this
  // chunk may have. That is 0 if the record was not stored, and the next one must then start a chunk.
  size_t put_samples(RecordKind kind, Ticks ticks, std::string_view payload, bool starts_chunk) noexcept;
  // Returns a number that changes whenever one of the job's threads appends a record.
  uint64_t thread_activity() noexcept;

  void attach(Destination& destination, Post post);
  void detach() noexcept;

  std::mutex& mutex_for_fork() { return mutex_; }
  // Call it after a fork. It drops the writer without touching the parent's live file, which the writer points into.
  void forget_in_child() noexcept;

 private:
  void put_losses() noexcept;

  std::mutex mutex_;
  ChunkWriter writer_{0};
  ChunkWriter sample_writer_{0, kSampleWriter};
  ChunkPool* pool_ = nullptr;
  Post post_;  // Set while attached.
  uint64_t unwritten_losses_ = 0;
};

}  // namespace opscope::recording

// The way into the live recording for all that lies on no thread's stack. Any thread may call it, at any time.
//
// Unlike the gate it takes a lock, and stays open while the profiler is disabled, because a device's results come late.
// Without a recording, or in stats mode, it takes nothing.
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
  // For a journal entry that fits a mark.
  void post(std::string_view entry) noexcept;

  void attach(Destination& destination, Post post);
  void detach() noexcept;

  std::mutex& mutex_for_fork() { return mutex_; }
  // The writer points into the parent's live file, and is left as it is.
  void forget_in_child() noexcept;

 private:
  void put_losses() noexcept;

  std::mutex mutex_;
  ChunkWriter writer_{0};
  Post post_;  // Set while attached.
  uint64_t unwritten_losses_ = 0;
};

}  // namespace opscope::recording

// The names of threads. A thread's name is the one that the job gave it, or else the kernel's. Any thread may call
// these.
#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "recording/format/layout.hpp"

namespace opscope::recording {

using ThreadName = decltype(ChunkHeader::thread_name);

uint32_t current_tid() noexcept;

class ThreadNames {
 public:
  static ThreadNames& instance();

  void give(uint32_t tid, std::string_view name);
  void forget(uint32_t tid);
  void forget_all();
  ThreadName name_of(uint32_t tid) noexcept;
  std::optional<std::string> given_name_of(uint32_t tid);

  std::mutex& mutex_for_fork() { return mutex_; }

 private:
  std::mutex mutex_;
  std::unordered_map<uint32_t, ThreadName> given_;
};

}  // namespace opscope::recording

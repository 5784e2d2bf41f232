#include "recording/write/thread_names.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/text.hpp"

namespace opscope::recording {
namespace {

ThreadName kernel_name_of(uint32_t tid) noexcept {
  ThreadName name{};
  if (tid == current_tid()) {
    prctl(PR_GET_NAME, name.data());
    return name;
  }
  std::array<char, 64> path{};
  std::snprintf(path.data(), path.size(), "/proc/self/task/%u/comm", tid);
  if (const int file = open(path.data(), O_RDONLY | O_CLOEXEC); file >= 0) {
    const ssize_t size = read(file, name.data(), name.size());
    if (size > 0) name[static_cast<size_t>(size - 1)] = '\0';  // The kernel's newline.
    close(file);
  }
  return name;
}

}  // namespace

uint32_t current_tid() noexcept { return static_cast<uint32_t>(syscall(SYS_gettid)); }

ThreadNames& ThreadNames::instance() {
  static auto* const names = new ThreadNames;  // Never destroyed: threads may run operators during exit.
  return *names;
}

void ThreadNames::give(uint32_t tid, std::string_view name) {
  ThreadName stored{};
  name = clip_text(name, stored.size());
  std::copy(name.begin(), name.end(), stored.begin());
  const std::lock_guard lock(mutex_);
  given_[tid] = stored;
}

void ThreadNames::forget(uint32_t tid) {
  const std::lock_guard lock(mutex_);
  given_.erase(tid);
}

void ThreadNames::forget_all() {
  const std::lock_guard lock(mutex_);
  given_.clear();
}

std::optional<std::string> ThreadNames::given_name_of(uint32_t tid) {
  const std::lock_guard lock(mutex_);
  const auto found = given_.find(tid);
  if (found == given_.end()) return std::nullopt;
  return std::string(found->second.begin(), std::ranges::find(found->second, '\0'));
}

ThreadName ThreadNames::name_of(uint32_t tid) noexcept {
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = given_.find(tid); found != given_.end()) return found->second;
  }
  return kernel_name_of(tid);
}

}  // namespace opscope::recording

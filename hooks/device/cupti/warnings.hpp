// Warnings about the device's part of a recording. They go to stderr, and into the metadata for readers to show. Any
// thread may call it.
#pragma once

#include <mutex>
#include <string>
#include <string_view>

namespace opscope::hooks::cupti {

// Each warning is given once, because a job may enable recording many times, such as in every hundredth step.
class Warnings {
 public:
  void add(std::string_view message) noexcept;
  // Adds a warning that device work is missing, with the reason.
  void add_gap(std::string_view why) noexcept;

 private:
  std::mutex mutex_;
  std::string all_;
};

}  // namespace opscope::hooks::cupti

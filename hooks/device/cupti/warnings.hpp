// What is wrong with the device's part of a recording, told on stderr and to every reader. Any thread may call it.
#pragma once

#include <mutex>
#include <string>
#include <string_view>

namespace opscope::hooks::cupti {

// Each is given once, since a job may be switched on in every hundredth step.
class Warnings {
 public:
  void add(std::string_view message) noexcept;
  // Says that device work is missing.
  void add_gap(std::string_view why) noexcept;

 private:
  std::mutex mutex_;
  std::string all_;
};

}  // namespace opscope::hooks::cupti

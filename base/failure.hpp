// The two exceptions that opscope throws inside itself, and its one way to warn. Any thread may use them.
#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <string_view>

namespace opscope {

// Something went wrong. The message says what happened, to which file, and what to do.
class Failure : public std::runtime_error {
 public:
  template <typename... Args>
  explicit Failure(fmt::format_string<Args...> message, Args&&... args)
      : std::runtime_error(fmt::format(message, std::forward<Args>(args)...)) {}
};

// The caller asked for something that does not exist: exit status 2, or Python's ValueError.
class BadUsage : public Failure {
 public:
  using Failure::Failure;
};

std::string describe_errno(int code);

// Writes "opscope: MESSAGE" to stderr. A closed stderr cannot kill the job.
void warn(std::string_view message) noexcept;

}  // namespace opscope

// The two exceptions that opscope throws internally, and the function that prints its warnings.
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

// The caller gave an unknown option or a bad value. This becomes exit status 2, or ValueError in Python.
class BadUsage : public Failure {
 public:
  using Failure::Failure;
};

std::string describe_errno(int code);

// Writes "opscope: MESSAGE" to stderr. If stderr is a closed pipe, the job does not get a SIGPIPE.
void warn(std::string_view message) noexcept;

}  // namespace opscope

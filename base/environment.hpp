// Reads environment variables.
#pragma once

#include <cstdlib>
#include <string>

namespace opscope {

// Returns "" if the variable is not set.
inline std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace opscope

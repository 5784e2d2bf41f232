// Reads environment variables. Any thread may call it.
#pragma once

#include <cstdlib>
#include <string>

namespace opscope {

// Empty if it is not set.
inline std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace opscope

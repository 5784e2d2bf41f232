// Picks the line of the user's own code from a Python stack.
#pragma once

#include "trace/model/details.hpp"

namespace opscope::analysis {

enum class CodeOwner {
  kUser,
  kPackage,
  kTorch,     // Includes the code that torch generates.
  kPlatform,  // Python's standard library, and opscope.
};
CodeOwner owner_of(std::string_view file);

// Returns the innermost frame outside installed packages and the standard library. If the whole program is an installed
// package, returns the innermost frame outside torch and the standard library.
const trace::Frame& user_line(const trace::Frame& innermost);

}  // namespace opscope::analysis

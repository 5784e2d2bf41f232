// Tells the user's code from that of libraries. Any thread may call it.
#pragma once

#include "trace/model/details.hpp"

namespace opscope::analysis {

// The innermost frame outside installed packages and the standard library. Where all of the program is installed,
// the innermost one outside torch and the standard library.
const trace::Frame& user_line(const trace::Frame& innermost);

}  // namespace opscope::analysis

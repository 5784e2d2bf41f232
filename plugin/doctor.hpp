// Checks that this process could record. Any thread may call it.
#pragma once

#include <string>

namespace opscope::plugin {

// Describes the set-up, or throws what a start would. It builds the operator hook if that is missing.
std::string diagnose();

}  // namespace opscope::plugin

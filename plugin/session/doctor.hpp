// Checks that this process could record. Any thread may call it.
#pragma once

#include <string>

namespace opscope::plugin {

// Describes the set-up, or throws what a start would. It builds the operator hook if that is missing, or all hooks.
std::string diagnose(bool all_hooks);

}  // namespace opscope::plugin

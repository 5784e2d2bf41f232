// Checks that this process could record. Any thread may call it.
#pragma once

#include <string>

namespace opscope::plugin {

// Returns a description of the set-up, or throws the error that a start would throw. It builds the operator hook and
// the direct hook if they are missing, and with `all_hooks`, the other hooks too.
std::string diagnose(bool all_hooks);

}  // namespace opscope::plugin

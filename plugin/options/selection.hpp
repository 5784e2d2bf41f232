// Reads the `from`, `to` and `steps` that choose a part of a trace. Any thread may call it.
#pragma once

#include <string_view>

#include "trace/model/events.hpp"

namespace opscope::plugin {

// Throws BadUsage.
void set_part(trace::Selection& selection, std::string_view name, std::string_view value);

}  // namespace opscope::plugin

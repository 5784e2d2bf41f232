// Parses `from`, `to` and `steps`, which select a part of a trace, and `unit`, which says what a step is.
#pragma once

#include <string_view>

#include "trace/model/events.hpp"

namespace opscope::plugin {

// Throws BadUsage for an unknown name or a bad value.
void set_part(trace::Selection& selection, std::string_view name, std::string_view value);

}  // namespace opscope::plugin

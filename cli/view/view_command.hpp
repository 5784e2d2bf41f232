// `opscope view`: serves the report, with a timeline of the whole run, to a browser on this machine.
#pragma once

#include <cstdint>

#include "cli/read_commands.hpp"

namespace opscope::cli {

// Prints the page's address, and serves until a signal ends it.
[[noreturn]] void view_command(const Inputs& inputs, uint16_t port, bool opens_browser);

}  // namespace opscope::cli

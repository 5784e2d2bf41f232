// `opscope run`: profiles a command with no change to its code, and prints a summary when it ends.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace opscope::cli {

// `flags` maps option names to values. Returns the command's exit status.
int run_command(const std::map<std::string, std::string>& flags, const std::vector<std::string>& command);

}  // namespace opscope::cli

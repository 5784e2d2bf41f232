// `opscope ctl`: acts on every profiled process under a pid.
// For the command's main thread.
#pragma once

#include <sys/types.h>

#include <string>

namespace opscope::cli {

// Returns the exit status: 1 if any process failed, after all have been tried.
int ctl_command(pid_t root, const std::string& action, const std::string& path, bool json);

}  // namespace opscope::cli

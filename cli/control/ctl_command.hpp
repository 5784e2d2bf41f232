// `opscope ctl`: shows, enables, disables or snapshots every profiled process in a process tree.
#pragma once

#include <sys/types.h>

#include <string>

namespace opscope::cli {

// Tries every process, and returns the exit status: 1 if any of them failed.
int ctl_command(pid_t root, const std::string& action, const std::string& path, bool json);

}  // namespace opscope::cli

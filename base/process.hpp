// Asks the kernel about processes and about this host.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace opscope {

// This process's program and arguments.
std::vector<std::string> command_words();

// Returns nullopt if there is no such process.
std::optional<pid_t> parent_of(pid_t pid);
// Whether a signal such as SIGSTOP has stopped the process.
bool is_stopped(pid_t pid);

// Whether the file was modified after this process started. The start is known to a hundredth of a second.
bool is_newer_than_this_process(const std::string& path);

std::string host_name();

}  // namespace opscope

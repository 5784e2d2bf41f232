// What the kernel says of processes and of this host. Any thread may call these.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace opscope {

// This process's program and arguments.
std::vector<std::string> command_words();

// Nothing if there is no such process.
std::optional<pid_t> parent_of(pid_t pid);
// By SIGSTOP or its like.
bool is_stopped(pid_t pid);

// Whether the file was written after this process began. That moment is known to a hundredth of a second.
bool is_newer_than_this_process(const std::string& path);

std::string host_name();

}  // namespace opscope

// Finds out how this process and its children end, without a signal handler. Any thread may call these functions.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

namespace opscope::plugin {

// Stores an exception's type and message in the running recording, as the reason why the run ended.
void describe_exception(std::string_view text);
// Installs a terminate handler that calls describe_exception() for an uncaught C++ exception.
void watch_uncaught_exceptions() noexcept;

// Whether raising the signal on this thread would end the process.
bool is_fatal_now(int signal) noexcept;

// Finds the child's recordings in the folder, recovers their live files, and notes how the child ended.
void finish_recordings_of(pid_t child, int wait_status, const std::string& folder);

}  // namespace opscope::plugin

// Learns how this process and its children end, with no signal handler. Any thread may call these.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

namespace opscope::plugin {

// Puts an exception's type and message into the live recording, as the way that it ended.
void describe_exception(std::string_view text);
// From now on that also happens for a C++ exception that nobody catches.
void watch_uncaught_exceptions() noexcept;

// Whether this thread would end the process by raising the signal.
bool is_fatal_now(int signal) noexcept;

// Gives the recordings in the folder that the child made their last records and their ending.
void finish_recordings_of(pid_t child, int wait_status, const std::string& folder);

}  // namespace opscope::plugin

// Passes the signals that `opscope run` gets on to its command, unless the command has had them too.
// For the single-threaded command-line program, with every signal blocked.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <functional>
#include <string>
#include <vector>

#include "base/file.hpp"

namespace opscope::cli {

// Returns the child's wait status. `reaped`, unless it is empty, hears of every process that ends.
// `terminal`, unless it is false, goes to the child if that starts a process group of its own.
int relay_signals_until_end(pid_t child, std::vector<std::string> command, const File& terminal,
                            const std::function<void(pid_t, int)>& reaped);

// Returns the mask as it was.
sigset_t unblock(int number);

}  // namespace opscope::cli

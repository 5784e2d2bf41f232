// Forwards the signals that `opscope run` receives to its command, unless the command has received them too. The
// calling process must have only one thread, and every signal blocked.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <functional>
#include <string>
#include <vector>

#include "base/file.hpp"

namespace opscope::cli {

// Returns the child's wait status. `reaped`, if set, is called for every child that ends. If `terminal` is open and the
// child starts a process group of its own, that group becomes the terminal's foreground group.
int relay_signals_until_end(pid_t child, std::vector<std::string> command, const File& terminal,
                            const std::function<void(pid_t, int)>& reaped);

// Unblocks one signal, and returns the previous signal mask.
sigset_t unblock(int number);

}  // namespace opscope::cli

// Runs a command as if the user had typed it: with the same input and output, signals and exit status. The calling
// process must have only one thread.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

namespace opscope::cli {

struct ChildEnding {
  int status = 0;  // As in a shell: 126 or 127 if the command could not be run, and 128 + N after signal N.
  int signal = 0;
  bool started = true;
};

// Returns an argv for exec: pointers into `words`, followed by null.
std::vector<char*> c_words(std::vector<std::string>& words);

// Runs the command, and waits for it to end. This process gives up every inherited descriptor except stderr. The
// function returns with every signal blocked, so that no signal can change the exit status. It calls reaped(pid, wait
// status) for the command, and for any orphan that this process inherits.
ChildEnding run_child(std::vector<std::string> command, const std::function<void(pid_t, int)>& reaped = {});

// After this call, Ctrl-C or SIGTERM ends this program at once, with the command's exit status or signal.
void allow_interruption(const ChildEnding& ending);

// If a signal killed the child, kills this process with the same signal. Otherwise returns the status to exit with.
int end_like(const ChildEnding& ending);

}  // namespace opscope::cli

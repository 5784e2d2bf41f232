// Runs a command as if the user had typed it: same input and output, same signals, same exit status.
// For the single-threaded command-line program.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

namespace opscope::cli {

struct ChildEnding {
  int status = 0;  // As a shell gives it: 126 or 127 if the command could not be run, and 128 plus a signal.
  int signal = 0;
  bool started = true;
};

// For exec. They point into `words`, and end with null.
std::vector<char*> c_words(std::vector<std::string>& words);

// The command takes over every inherited descriptor but stderr. This returns with every signal blocked, so that none
// can change the exit status. It calls reaped(pid, wait status) for the command, and for any orphan that falls to us.
ChildEnding run_child(std::vector<std::string> command, const std::function<void(pid_t, int)>& reaped = {});

// From now on, Ctrl-C or SIGTERM ends this program at once, in the way that the command ended.
void allow_interruption(const ChildEnding& ending);

// Dies of the child's signal, if there was one. Otherwise returns the status to exit with.
int end_like(const ChildEnding& ending);

}  // namespace opscope::cli

// Runs a command as if the user had typed it: same input and output, same signals, same exit status.
// For the single-threaded command-line program.
#pragma once

#include <string>
#include <vector>

namespace opscope::cli {

struct Ending {
  int status = 0;  // As a shell gives it: 126 or 127 if the command could not be run, and 128 plus a signal.
  int signal = 0;
  bool started = true;
};

Ending run_child(std::vector<std::string> command);

// Dies of the child's signal, if there was one. Otherwise returns the status to exit with.
int end_like(const Ending& ending);

}  // namespace opscope::cli

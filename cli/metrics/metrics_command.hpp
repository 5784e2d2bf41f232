// `opscope metrics`: a running job's figures, for Prometheus.
//
// The command asks the job's control thread for its status, and reads the recording itself.
#pragma once

#include <sys/types.h>

#include <string>

namespace opscope::cli {

// Covers all profiled processes under `root`. Prints once if `listen` is empty, and else serves until `root` ends.
void metrics_command(pid_t root, const std::string& listen);

}  // namespace opscope::cli

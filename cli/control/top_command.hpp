// `opscope top`: a summary of a running job's latest interval, refreshed until the job ends.
//
// The command asks the job only for its status and the path of its recording, and reads that file itself.
#pragma once

#include <sys/types.h>

#include <cstdint>

namespace opscope::cli {

// Shows all profiled processes under `root` in one table, `count` times. A `count` of 0 means until the job ends or
// the user presses q if stdout is a terminal, and once otherwise. With `json`, each view is one line of JSON.
void top_command(pid_t root, int64_t interval_ns, int count, bool json);

}  // namespace opscope::cli

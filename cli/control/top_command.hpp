// `opscope top`: the latest moments of a running job, again and again.
//
// It asks the job only where its recording is, and reads that itself, so watching costs the job nothing.
#pragma once

#include <sys/types.h>

#include <cstdint>

namespace opscope::cli {

// Shows the profiled processes under `root` as one. With a `count` of 0 it goes on until the job ends, if on a
// terminal.
void top_command(pid_t root, int64_t interval_ns, int count);

}  // namespace opscope::cli

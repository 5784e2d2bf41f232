// Labels a child process of Python's multiprocessing, and makes sure that it is sampled.
//
// A child's run normally starts at its first operator. But a worker may spend all its time in Python, or hang before
// that operator. So a DataLoader's worker starts at once, and any other worker once it has used some CPU time.
#pragma once

#include <string>

namespace opscope::plugin {

// Call it when the worker's own code is about to run. `role` is as in "DataLoader worker".
void enter_worker(const std::string& role, bool starts_at_once);

// Any thread may call these two. Returns "" unless this process has called enter_worker().
std::string worker_role();
// Whether this is a worker that has done enough for its samples to be worth a file.
bool is_busy_worker();

}  // namespace opscope::plugin

// Finishes the recording when this process or one of its children ends, and notes in it how the process ended.
// Any thread may call these functions, at any time.
#pragma once

namespace opscope::plugin {

// Stops the run because the process is exiting. In stats mode, it also prints the summary.
void stop_at_exit() noexcept;
// Call these just before the process raises this signal, or exits with this status.
void note_own_signal(int signal) noexcept;
void note_exit(int status) noexcept;
// Finishes the recordings of a child that has been reaped. `wait_status` is the status that wait() returned.
void note_child_ending(int pid, int wait_status);

}  // namespace opscope::plugin

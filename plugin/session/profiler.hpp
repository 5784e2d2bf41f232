// The process's one live profiler. Any thread may call these, at any time. Failures are thrown.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "plugin/options/options.hpp"
#include "plugin/options/rank.hpp"
#include "plugin/triggers/steps.hpp"

namespace opscope::plugin {

struct Run {
  uint64_t index = 0;  // Counts this process's starts from 1. A forked child's run has its parent's index.
  std::string path;
};

// A run that the variables started gives way, and goes on in a new file after this one's stop.
Run start(const Options& options);
void enable();
void disable();
// In a child that will record when it first has something to, these tell what it would do.
bool is_running();
bool is_enabled();
// Of the run that is live, or that a child will start.
std::optional<Options> running_options();
void step(StepSource source);
std::string snapshot(const std::string& path);
// Tells of the process group that this process has joined. It may compile the hook for collectives.
void set_rank(Rank rank);
// In flight mode, takes a snapshot. After a fatal one, a rerun keeps the recording.
void note_exception(const std::string& name, bool fatal);
// Stops the run with this index, or with 0, whichever is live. Returns the run that it stopped, or one with index 0.
Run stop(uint64_t index = 0);
void stop_at_exit() noexcept;
// For a process that is about to raise this signal, or to leave with this status. Its recording then says so.
void note_own_signal(int signal) noexcept;
void note_exit(int status) noexcept;
void note_child_ending(int pid, int wait_status);

// The value of kParentVariable that makes spawned children record beside this run, or "".
std::string child_variable();
// A child that is not recording sees no operator that could start its run, yet it must be there to be switched on.
void start_if_paused_child();
// Starts once per process, if the variables ask for it and LibTorch is loaded. A failure is a warning: the job goes on.
void start_from_environment() noexcept;

}  // namespace opscope::plugin

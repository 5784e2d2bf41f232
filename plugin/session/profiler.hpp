// Acts on the process's one profiler while it runs. life_cycle.hpp starts and stops it.
// Any thread may call these functions, at any time. They throw on failure.
#pragma once

#include <optional>
#include <string>

#include "plugin/options/options.hpp"
#include "plugin/options/rank.hpp"
#include "plugin/triggers/steps.hpp"

namespace opscope::plugin {

void enable();
void disable();

// If a child process's run is still pending, these three answer as if it had started.
bool is_running();
bool is_enabled();
std::optional<Options> running_options();

// Returns "" if nothing is being recorded, except for a torch.profiler profile.
std::string running_path();
// Whether the run exists only for a torch.profiler profile.
bool is_private();

void step(StepSource source);
// Returns the path of the snapshot. With an empty `path`, the snapshot goes beside the recording.
std::string snapshot(const std::string& path);
// Reports that this process has joined a process group. This may compile the hook for collectives.
void set_rank(Rank rank);
// Reports an uncaught exception. In flight mode, it takes a snapshot. If the exception is `fatal`, a rerun of the job
// keeps the recording instead of replacing it.
void note_exception(const std::string& name, bool fatal);

// Returns the value of kParentVariable that makes spawned children record beside this run, or "" if there is no run.
std::string child_variable();

}  // namespace opscope::plugin

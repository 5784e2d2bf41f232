// Starts and stops the process's one profiler. Any thread may call these functions, at any time.
//
// A run lasts from one start to its stop. In a child process that records only because its parent does, the run is
// first *pending*: it starts when the child has something to record, so a child that runs no operator leaves no file.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "plugin/options/options.hpp"
#include "plugin/session/plan.hpp"

namespace opscope::plugin {

class Session;

struct Run {
  uint64_t index = 0;  // Counts this process's starts from 1. A forked child's run has its parent's index.
  std::string path;
};

// Throws if the program has already started a run. A run that environment variables started is suspended instead, and
// continues in a new file when this run stops.
Run start(const Options& options);
// Starts a run for a ProfileWindow.
Run start_private(const Options& options);

// Starts at most once per process, if the environment asks for it and LibTorch is loaded. A failure only warns.
void start_from_environment() noexcept;
// Starts the pending run, if there is one. A failure only warns.
void start_pending() noexcept;
// Starts a pending run that is paused. No operator would start it, and `opscope ctl` cannot enable it until it starts.
void start_if_paused_child();

// Stops the run with this index, or any run if the index is 0. Returns the stopped run, whose index is 0 if none was.
Run stop(uint64_t index = 0);

// Sets or clears the pending run. The caller holds both of the profiler's mutexes.
void set_pending(std::optional<Plan> plan);
// The first half of a stop: ends recording, and hands over the session, whose destructor finishes the file. Returns
// null if no session has this index. It also cancels a pending run. The caller holds `life_cycle_mutex`.
std::unique_ptr<Session> take_session(uint64_t index, bool exiting);

}  // namespace opscope::plugin

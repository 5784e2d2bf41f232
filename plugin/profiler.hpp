// The process's one live profiler. Any thread may call these, at any time. Failures are thrown.
#pragma once

#include <cstdint>
#include <string>

#include "plugin/options.hpp"

namespace opscope::plugin {

struct Run {
  uint64_t index = 0;  // Counts this process's starts from 1.
  std::string path;
};

Run start(const Options& options);
void enable();
void disable();
bool is_running();
// Stops the run with this index, or with 0, whichever is live. Returns the run that it stopped, or one with index 0.
Run stop(uint64_t index = 0);

// Starts once per process, if OPSCOPE_OUTPUT is set and LibTorch is loaded. A failure is a warning: the job goes on.
void start_from_environment() noexcept;

}  // namespace opscope::plugin

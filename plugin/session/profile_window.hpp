// A stretch of the running recording that a torch.profiler profile of the job asked for. While a window is open, the
// recording runs whatever `paused` and `steps` say, and has the tracers that the profile needs.
// Any thread may call these functions. They throw on failure.
#pragma once

#include <cstdint>
#include <string>

#include "plugin/options/options.hpp"

namespace opscope::plugin {

struct ProfileWindow {
  uint64_t recording = 0;    // The recording's id.
  uint64_t stored_size = 0;  // Its size at the opening. None of the window's records lie before that.
  uint64_t dropped = 0;      // The spans that it had dropped by then.
  uint64_t own_run = 0;      // The index of the run that was started for this window, or 0.
  std::string path;
};

// If nothing is being recorded, this starts a private run with `wanted`. Otherwise it takes from `wanted` only which
// tracers are needed, and throws if the running recording leaves out something that the profile needs.
ProfileWindow open_window(const Options& wanted);

// Writes a recording that holds the window to `path`, and returns true. Returns false if the recording has stopped
// instead, as the window's own run always does.
bool close_window(const ProfileWindow& window, const std::string& path);

}  // namespace opscope::plugin

// Carries out the requests that `opscope ctl` and `opscope top` send to this process.
#pragma once

#include <string>

namespace opscope::plugin {

// Returns the text of the reply, or throws. It runs on the control thread. A stop waits for that thread while it holds
// `life_cycle_mutex`, so this function must not take that mutex.
std::string answer_request(const std::string& verb, const std::string& argument);

// Takes a snapshot of the running session, and returns its path. It does not start a pending run.
std::string take_snapshot(const std::string& path);

}  // namespace opscope::plugin

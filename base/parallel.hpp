// Runs independent pieces of work on all available cores.
#pragma once

#include <cstddef>
#include <functional>

namespace opscope {

// Calls work(index) for each index below `count`, starting the calls in order. If one throws, no more are started, and
// the exception is rethrown.
void in_parallel(size_t count, const std::function<void(size_t)>& work);

}  // namespace opscope

// Spreads independent pieces of reading over the cores. Any thread may call it.
#pragma once

#include <cstddef>
#include <functional>

namespace opscope {

// Calls work(index) for each index below `count`, lowest first. After a failure it starts no more, and throws that.
void in_parallel(size_t count, const std::function<void(size_t)>& work);

}  // namespace opscope

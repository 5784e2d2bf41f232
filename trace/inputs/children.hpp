// Finds the recordings that a process's children left beside its own.
#pragma once

#include <memory>
#include <vector>

#include "trace/model/source.hpp"

namespace opscope::trace {

// Opens the recordings in the parent's folder that name it as their parent, and that began while it ran. A job may
// leave thousands, so at most `limit` are opened, the largest first. A file that cannot be read is passed over.
std::vector<std::unique_ptr<Source>> open_children(Source& parent, size_t limit);

}  // namespace opscope::trace

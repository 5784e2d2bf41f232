// An opscope recording as a stream of spans. Use it from one thread.
#pragma once

#include <memory>
#include <string>

#include "trace/source.hpp"

namespace opscope::trace {

std::unique_ptr<Source> open_recording(const std::string& path);

}  // namespace opscope::trace

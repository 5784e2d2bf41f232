// Loads custom tracers: shared libraries that implement <opscope/tracer.h>.
#pragma once

#include <string>

#include "hooks/tracer.hpp"

namespace opscope::hooks {

// Loads the library and calls its prepare(). Throws if either step fails.
std::unique_ptr<Tracer> load_custom_tracer(const std::string& path);

}  // namespace opscope::hooks

// Formats a critical path as text or as JSON.
#pragma once

#include <string>

#include "analysis/graph/critical_path.hpp"
#include "exporters/output/json.hpp"

namespace opscope::exporters {

// Starts with `title`, and leaves out the assumptions.
std::string path_text(std::string_view title, const analysis::CriticalPath& path);
JsonObject path_object(const analysis::CriticalPath& path);

}  // namespace opscope::exporters

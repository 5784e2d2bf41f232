// Formats the memory section of `opscope summary`: each device's peak, and which operators had allocated that memory.
#pragma once

#include <string>
#include <vector>

#include "analysis/memory/peaks.hpp"
#include "exporters/output/json.hpp"

namespace opscope::exporters {

std::string memory_text(const std::vector<analysis::MemoryPeak>& peaks);
std::vector<JsonObject> memory_json(const std::vector<analysis::MemoryPeak>& peaks);

}  // namespace opscope::exporters

// Formats each thread's last Python stack, for a job that died, hung or still runs.
#pragma once

#include <string>
#include <vector>

#include "exporters/output/json.hpp"
#include "trace/model/file_info.hpp"

namespace opscope::exporters {

// Returns a heading and every stack, or "" if the file has none. Threads with one stack are listed together.
std::string last_stacks_text(const trace::FileInfo& file_info);
// The same with one line for each stack, and at most `max_lines` of those.
std::string last_places_text(const std::vector<trace::FileInfo>& file_infos, size_t max_lines);
// Returns one object for each thread.
std::vector<JsonObject> last_stacks_json(const std::vector<trace::FileInfo>& file_infos);

}  // namespace opscope::exporters

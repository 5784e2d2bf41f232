// Formats the result of `opscope info` as text or as JSON, and the warnings about missing data that all commands print.
#pragma once

#include <string>
#include <vector>

#include "exporters/output/json.hpp"
#include "trace/trace.hpp"

namespace opscope::exporters {

std::string info_text(const std::vector<trace::FileInfo>& file_infos);
std::string info_json(const std::vector<trace::FileInfo>& file_infos);
// Returns a heading and one line for each span that was still open when its recording ended. Empty if there are none.
std::string in_flight_text(const std::vector<trace::FileInfo>& file_infos);

// Returns one warning, safe to print, for each reason why results from this trace may be incomplete.
std::vector<std::string> warnings_of(const trace::Trace& trace, const std::vector<trace::FileInfo>& file_infos);
// Adds the keys with which every command's JSON reports missing data: "unread", "limit_hits" and "warnings".
JsonObject& add_shortcomings(JsonObject& json, const std::vector<trace::FileInfo>& file_infos);

}  // namespace opscope::exporters

// What a trace holds and lacks, for people and as JSON. Plain functions: any thread may call them.
#pragma once

#include <string>
#include <vector>

#include "exporters/output/json.hpp"
#include "trace/trace.hpp"

namespace opscope::exporters {

std::string info_text(const std::vector<trace::FileInfo>& file_infos);
std::string info_json(const std::vector<trace::FileInfo>& file_infos);
// A line per span that was open when the writer died. Empty if there was none.
std::string in_flight_text(const std::vector<trace::FileInfo>& file_infos);

// A printable sentence for each way in which results from this trace are incomplete.
std::vector<std::string> warnings_of(const trace::Trace& trace, const std::vector<trace::FileInfo>& file_infos);
// Adds the keys that every reader's JSON has for the same: "unread", "limit_hits" and "warnings".
JsonObject& add_shortcomings(JsonObject& json, const std::vector<trace::FileInfo>& file_infos);

}  // namespace opscope::exporters

// Wraps sentences and lists for a terminal.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace opscope::exporters {

// Returns `lead` followed by the text, escaped and wrapped. Later lines are indented by the width of `lead`.
std::string paragraph(std::string_view lead, std::string_view users_text);

using NamedShare = std::pair<uint64_t, std::string>;
// Returns "name 40%, name 12%", largest first. Shares that round to 0% are left out.
std::string list_shares(std::vector<NamedShare> parts, uint64_t total_ns);

}  // namespace opscope::exporters

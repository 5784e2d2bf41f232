// Formats the result of `opscope summary` as a table or as JSON.
#pragma once

#include <string>

#include "analysis/summary/summary.hpp"

namespace opscope::exporters {

std::string summary_text(const analysis::Summary& summary);
std::string summary_json(const analysis::Summary& summary);

// Returns the lines that explain a sampled summary's table, or an empty string if the summary is not sampled.
std::string sampling_note(const analysis::Summary& summary);

}  // namespace opscope::exporters

// Formats the result of `opscope summary` as a table or as JSON.
#pragma once

#include <string>

#include "analysis/summary/summary.hpp"
#include "exporters/output/json.hpp"

namespace opscope::exporters {

// With a `width`, it leaves out the least useful columns until a name of ordinary length fits.
std::string summary_text(const analysis::Summary& summary, size_t width = 0);
JsonObject summary_object(const analysis::Summary& summary);
std::string summary_json(const analysis::Summary& summary);

// Returns the lines that explain a sampled summary's table, or an empty string if the summary is not sampled.
std::string sampling_note(const analysis::Summary& summary);

}  // namespace opscope::exporters

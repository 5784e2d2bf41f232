// Formats the result of `opscope explain` as text or as JSON.
#pragma once

#include <string>

#include "analysis/explain/explain.hpp"
#include "exporters/output/json.hpp"

namespace opscope::exporters {

std::string explain_text(const analysis::Explanation& explanation);
std::string explain_json(const analysis::Explanation& explanation);

// Returns the JSON without the list of processes, which can be of any length. The HTML report embeds this.
JsonObject explanation_object(const analysis::Explanation& explanation);
JsonObject step_object(const analysis::TimedStep& step);

}  // namespace opscope::exporters

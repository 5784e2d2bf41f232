// An explanation, for people and as JSON. Plain functions: any thread may call them.
#pragma once

#include <string>

#include "analysis/explain/explain.hpp"
#include "exporters/output/json.hpp"

namespace opscope::exporters {

std::string explain_text(const analysis::Explanation& explanation);
std::string explain_json(const analysis::Explanation& explanation);

// The JSON without its list of processes, whose size has no bound.
JsonObject explanation_object(const analysis::Explanation& explanation);
JsonObject step_object(const analysis::TimedStep& step);

}  // namespace opscope::exporters

// Writes the table of steps, as text and as JSON.
#pragma once

#include "analysis/summary/summary.hpp"
#include "exporters/output/json.hpp"

namespace opscope::exporters {

std::string step_table_text(const analysis::Summary& summary);
// Adds the keys that only a step's row has.
void add_step_fields(const analysis::StepRow& row, JsonObject& object);
JsonObject arguments_object(const trace::Step& step);

}  // namespace opscope::exporters

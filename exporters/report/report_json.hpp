// Writes the report's data as the JSON that the page's scripts read.
#pragma once

#include <string>

#include "analysis/report/report_data.hpp"

namespace opscope::exporters {

// The result is under 9 MB. Every '<' is escaped, so that a name cannot end the <script> element that holds the JSON.
std::string report_data_json(const trace::Trace& trace, const analysis::ReportData& data);

// Has the keys of the report and of its processes that the table and the flame graph read.
std::string stretch_json(const trace::Trace& trace, const analysis::StretchData& data);

}  // namespace opscope::exporters

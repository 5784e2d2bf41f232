// The report's data as the JSON that its page reads. Plain functions: any thread may call them.
#pragma once

#include <string>

#include "analysis/report/report_data.hpp"

namespace opscope::exporters {

// Under 9 MB, and without a '<', so that it cannot end the element that holds it.
std::string report_data_json(const trace::Trace& trace, const analysis::ReportData& data);

}  // namespace opscope::exporters

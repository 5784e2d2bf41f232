// Sorts a summary by any column that it shows, and keeps the first rows.
#pragma once

#include "analysis/summary/summary.hpp"

namespace opscope::analysis {

// Accepts a column's heading or its JSON key. Throws BadUsage, listing the valid choices, for anything else.
void check_sort_column(const std::string& name);
void keep_largest(Summary& summary, const SummaryQuery& query);

}  // namespace opscope::analysis

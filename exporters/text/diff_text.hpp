// Formats the result of `opscope diff` as a table or as JSON.
#pragma once

#include <string>

#include "analysis/diff/diff.hpp"

namespace opscope::exporters {

// The table has the ten rows that changed most, and every other significant row.
std::string diff_text(const analysis::Diff& diff);
std::string diff_json(const analysis::Diff& diff);

}  // namespace opscope::exporters

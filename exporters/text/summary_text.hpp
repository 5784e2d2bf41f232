// The summary, for people and as JSON. Plain functions: any thread may call them.
#pragma once

#include <string>

#include "analysis/summary/summary.hpp"

namespace opscope::exporters {

std::string summary_text(const analysis::Summary& summary);
std::string summary_json(const analysis::Summary& summary);

// How to read a sampled summary's table, in whole lines. Empty for any other.
std::string sampling_note(const analysis::Summary& summary);

}  // namespace opscope::exporters

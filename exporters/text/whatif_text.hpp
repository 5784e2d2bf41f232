// Formats the result of `opscope whatif` as text or as JSON.
#pragma once

#include <string>

#include "analysis/whatif.hpp"

namespace opscope::exporters {

std::string whatif_text(const analysis::WhatIf& result);
std::string whatif_json(const analysis::WhatIf& result);

}  // namespace opscope::exporters

// A diff, for people and as JSON. Plain functions: any thread may call them.
#pragma once

#include <string>

#include "analysis/diff/diff.hpp"

namespace opscope::exporters {

// It shows every significant row, and the largest of the others.
std::string diff_text(const analysis::Diff& diff);
std::string diff_json(const analysis::Diff& diff);

}  // namespace opscope::exporters

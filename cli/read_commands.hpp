// The commands that read traces. They print results to stdout and warnings to stderr, and throw on failure.
#pragma once

#include <string>
#include <vector>

#include "analysis/summary/summary.hpp"

namespace opscope::cli {

struct Inputs {
  std::vector<std::string> paths;
  trace::Selection part;
};

void export_command(const Inputs& inputs, const std::string& output, const std::string& format);
void summary_command(const Inputs& inputs, const analysis::SummaryQuery& query, bool json);
void explain_command(const Inputs& inputs, bool json);
// `inputs` has the two runs. Returns false if the second is slower by more than the share `fail_above`.
bool diff_command(const Inputs& inputs, const std::string& by, std::optional<double> fail_above, bool json);
void info_command(const Inputs& inputs, bool json);

// Shared with `run`. Shows progress, and warns of whatever makes the result incomplete.
analysis::Summary read_summary(const Inputs& inputs, const analysis::SummaryQuery& query);

// Writes to stdout, and throws if the write fails.
void print_result(std::string_view text);

}  // namespace opscope::cli

// The commands that read traces. They print results to stdout and warnings to stderr, and throw on failure.
#pragma once

#include <string>
#include <vector>

#include "analysis/diff/diff.hpp"
#include "analysis/summary/summary.hpp"
#include "analysis/whatif.hpp"

namespace opscope::cli {

struct Inputs {
  std::vector<std::string> paths;
  trace::Selection part;
  std::vector<std::string> part_settings{};  // The same part, as in "steps=10-12".
};

void export_command(const Inputs& inputs, const std::string& output, const std::string& format);
void summary_command(const Inputs& inputs, const analysis::SummaryQuery& query, bool json);
void explain_command(const Inputs& inputs, bool json);
void whatif_command(const Inputs& inputs, const analysis::WhatIfQuery& query, bool json);
// Each of the paths in `inputs` is one run, and the first `runs_before` of them are the old side. Returns kSlower only
// if the new side fails the query's gate.
analysis::Verdict diff_command(const Inputs& inputs, size_t runs_before, const analysis::DiffQuery& query, bool json);
void info_command(const Inputs& inputs, bool json);

// Shared with `run`. Shows progress, and warns of whatever makes the result incomplete.
analysis::Summary read_summary(const Inputs& inputs, const analysis::SummaryQuery& query);

// Writes to stdout, and throws if the write fails.
void print_result(std::string_view text);

}  // namespace opscope::cli

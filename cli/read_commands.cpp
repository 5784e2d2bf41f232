#include "cli/read_commands.hpp"

#include <unistd.h>

#include <cerrno>

#include "analysis/info.hpp"
#include "base/environment.hpp"
#include "base/failure.hpp"
#include "cli/progress_bar.hpp"
#include "exporters/export.hpp"
#include "exporters/text/diff_text.hpp"
#include "exporters/text/explain_text.hpp"
#include "exporters/text/info_text.hpp"
#include "exporters/text/summary_text.hpp"
#include "exporters/text/text.hpp"
#include "exporters/text/whatif_text.hpp"
#include "importers/open.hpp"

namespace opscope::cli {
namespace {

void warn_of_losses(const trace::Trace& trace, const std::vector<trace::FileInfo>& file_infos) {
  for (const std::string& warning : exporters::warnings_of(trace, file_infos)) warn(warning);
}

// pyarrow writes Parquet, so this process becomes a Python that has opscope's package.
[[noreturn]] void export_with_python(const Inputs& inputs, const std::string& output) {
  exporters::check_is_no_recording(output);
  const std::string given = environment_variable("OPSCOPE_PYTHON");
  std::vector<std::string> words{given.empty() ? "python3" : given, "-c",
                                 "import sys; del sys.path[0]; from opscope._parquet import main; main(*sys.argv[1:])",
                                 output};
  words.insert(words.end(), inputs.part_settings.begin(), inputs.part_settings.end());
  words.emplace_back("--");
  words.insert(words.end(), inputs.paths.begin(), inputs.paths.end());
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  execvp(pointers.front(), pointers.data());
  throw Failure("{}: cannot run it: {}; set OPSCOPE_PYTHON to a Python that has opscope and pyarrow", words.front(),
                describe_errno(errno));
}

}  // namespace

void print_result(std::string_view text) {
  if (!File::duplicate(STDOUT_FILENO).write(text)) throw Failure("cannot write to stdout: {}", describe_errno(errno));
}

void export_command(const Inputs& inputs, const std::string& output, const std::string& format) {
  const exporters::Format& chosen = exporters::choose_format(output, format);
  if (chosen.name == "parquet") export_with_python(inputs, output);
  trace::Trace trace = importers::open_trace(inputs.paths, inputs.part);
  const auto file_infos = exporters::export_trace(trace, output, chosen, ProgressBar("exporting").callback());
  warn_of_losses(trace, file_infos);
  if (isatty(STDERR_FILENO) != 0 && output != "-") {
    const bool for_perfetto = chosen.name == "chrome" || chosen.name == "kineto" || chosen.name == "perfetto";
    warn(fmt::format("wrote {} to {}{}", exporters::count_of(analysis::combine(file_infos).spans, "span"),
                     exporters::printable(output), for_perfetto ? "; open it at https://ui.perfetto.dev" : ""));
  }
}

analysis::Summary read_summary(const Inputs& inputs, const analysis::SummaryQuery& query) {
  query.check();
  trace::Trace trace = importers::open_trace(inputs.paths, inputs.part);
  auto summary = analysis::summarize(trace, query, ProgressBar("reading").callback());
  warn_of_losses(trace, summary.file_infos);
  return summary;
}

void summary_command(const Inputs& inputs, const analysis::SummaryQuery& query, bool json) {
  const analysis::Summary summary = read_summary(inputs, query);
  print_result(json ? exporters::summary_json(summary) : exporters::summary_text(summary));
}

void explain_command(const Inputs& inputs, bool json) {
  trace::Trace trace = importers::open_trace(inputs.paths, inputs.part);
  const auto explanation = analysis::explain(trace, ProgressBar("reading").callback());
  warn_of_losses(trace, explanation.file_infos);
  print_result(json ? exporters::explain_json(explanation) : exporters::explain_text(explanation));
}

void whatif_command(const Inputs& inputs, const analysis::WhatIfQuery& query, bool json) {
  query.check();
  trace::Trace trace = importers::open_trace(inputs.paths, inputs.part);
  const analysis::WhatIf result = analysis::what_if(trace, query, ProgressBar("reading").callback());
  warn_of_losses(trace, result.file_infos);
  print_result(json ? exporters::whatif_json(result) : exporters::whatif_text(result));
}

analysis::Verdict diff_command(const Inputs& inputs, size_t runs_before, const analysis::DiffQuery& query, bool json) {
  std::vector<trace::Trace> runs;
  runs.reserve(inputs.paths.size());
  for (const std::string& path : inputs.paths) runs.push_back(importers::open_trace({path}, inputs.part));
  const analysis::Diff diff = analysis::diff(std::span(runs).first(runs_before), std::span(runs).subspan(runs_before),
                                             query, ProgressBar("reading").callback());
  for (size_t at = 0; at < runs.size(); ++at) {
    warn_of_losses(runs[at], diff.files[at]);
  }
  if (query.fail_above && diff.empty_run) {
    throw Failure("{}: has no recorded {}time, so --fail-above cannot compare the runs; check what was recorded",
                  inputs.paths[*diff.empty_run], query.by == analysis::GroupBy::kKernel ? "device " : "");
  }
  print_result(json ? exporters::diff_json(diff) : exporters::diff_text(diff));
  if (!query.fail_above || !diff.is_slower_by(*query.fail_above)) {
    return diff.verdict == analysis::Verdict::kUnsure ? diff.verdict : analysis::Verdict::kSame;
  }
  warn(fmt::format("{} more than {:g}% slower",
                   runs.size() > runs_before + 1 ? "the runs after the change are"
                                                 : exporters::printable(inputs.paths.back()) + " is",
                   100 * *query.fail_above));
  return diff.verdict;
}

void info_command(const Inputs& inputs, bool json) {
  trace::Trace trace = importers::open_trace(inputs.paths, inputs.part);
  const auto file_infos = analysis::inspect(trace, ProgressBar("reading").callback());
  // The output of `info` already shows each file's ending, damage and dropped spans, so do not also warn about them.
  std::vector<trace::FileInfo> rest = file_infos;
  for (trace::FileInfo& file_info : rest) {
    file_info.complete = true;
    file_info.dropped = {};
    file_info.damaged_bytes = file_info.damaged_chunks = 0;
  }
  warn_of_losses(trace, rest);
  print_result(json ? exporters::info_json(file_infos) : exporters::info_text(file_infos));
}

}  // namespace opscope::cli

// The commands that the fuzz targets run on a file. Any exception other than a Failure ends the process, which
// libFuzzer reports as a crash.
#pragma once

#include "analysis/summary/summary.hpp"
#include "base/failure.hpp"
#include "exporters/formats/chrome.hpp"
#include "exporters/text/explain_text.hpp"
#include "exporters/text/info_text.hpp"
#include "exporters/text/summary_text.hpp"
#include "exporters/text/whatif_text.hpp"
#include "importers/open.hpp"
#include "tests/support/rules.hpp"

namespace opscope::fuzz {

using tests::check_rules;
using tests::require;

inline void run_commands(trace::Trace& trace) {
  const auto file_infos = check_rules(trace);
  exporters::info_text(file_infos);
  exporters::info_json(file_infos);
  exporters::warnings_of(trace, file_infos);
  const analysis::Summary summary = analysis::summarize(trace, {});
  exporters::summary_text(summary);
  exporters::summary_json(summary);
  for (size_t process = 0; process < trace.processes().size(); ++process) {
    if (!trace.has_sampler(process)) continue;
    exporters::summary_text(analysis::summarize(trace, {.by = "function"}));
    break;
  }
  exporters::explain_text(analysis::explain(trace));
  exporters::OutputFile out("/dev/null", false);
  exporters::write_chrome(trace, out, {});
  exporters::summary_text(analysis::summarize(trace, {.by = "step"}));
  exporters::whatif_text(analysis::what_if(trace, {{"*=2"}, {"launch"}}));
}

template <typename Use>
void with_trace(const std::vector<std::string>& paths, const trace::Selection& selection, Use use) {
  try {
    trace::Trace trace = importers::open_trace(paths, selection);
    use(trace);
  } catch (const Failure&) {  // Refusing a file is allowed.
  }
}

}  // namespace opscope::fuzz

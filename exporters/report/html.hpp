// Writes the HTML report: one file that needs no network. It is page/page.html, with the style sheet, the scripts and
// the trace's data (report_json.hpp) filled in. The scripts draw everything in the browser.
#pragma once

#include <vector>

#include "exporters/output/output_file.hpp"
#include "trace/trace.hpp"

namespace opscope::exporters {

std::vector<trace::FileInfo> write_html(trace::Trace& trace, OutputFile& out, const trace::Progress& progress);

// The same page without data. It asks the server that sent it.
std::string viewer_page();

}  // namespace opscope::exporters

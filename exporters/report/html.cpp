#include "exporters/report/html.hpp"

#include <fmt/format.h>

#include "exporters/output/json.hpp"
#include "exporters/report/report_files.hpp"
#include "exporters/report/report_json.hpp"
#include "exporters/report/span_description.hpp"

namespace opscope::exporters {
namespace {

std::string report_files_ending(std::string_view ending) {
  std::string text;
  for (const ReportFile& file : report_files()) {
    if (file.name.ends_with(ending)) text += file.text;
  }
  return text;
}

// `servers` says, in the terms of a Content-Security-Policy, whom the page may ask for more.
std::string page_with(const std::string& data, std::string_view servers) {
  return fmt::format(fmt::runtime(report_files_ending(".html")), fmt::arg("style", report_files_ending(".css")),
                     fmt::arg("data", data), fmt::arg("script", report_files_ending(".js")),
                     fmt::arg("servers", servers));
}

}  // namespace

std::vector<trace::FileInfo> write_html(trace::Trace& trace, OutputFile& out, const trace::Progress& progress) {
  analysis::ReportData data = analysis::gather_report(trace, new_span_describer, progress);
  out.write(page_with(report_data_json(trace, data), "'none'"));
  return std::move(data.explanation.file_infos);
}

std::string viewer_page() {
  const std::vector<std::string> categories(trace::kCategoryNames.begin(), trace::kCategoryNames.end());
  return page_with(JsonObject().add("is_served", true).add("categories", categories).text(), "'self'");
}

}  // namespace opscope::exporters

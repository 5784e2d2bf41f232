#include "exporters/report/html.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <memory>

#include "analysis/wording.hpp"
#include "exporters/formats/common/span_args.hpp"
#include "exporters/report/report_files.hpp"
#include "exporters/report/report_json.hpp"

namespace opscope::exporters {
namespace {

// Formats a span's details as lines of "key: value".
class DetailLines : public SpanArgs {
 public:
  std::string of(const trace::Track& track, const trace::Span& span) {
    add_known_at_begin(track, span.details);
    add_known_at_end(span);
    return analysis::shortened(std::exchange(lines_, {}), kMaxLinesBytes);
  }

  void add_integer(std::string_view key, int64_t value) override { add_text(key, std::to_string(value)); }
  void add_real(std::string_view key, double value) override { add_text(key, fmt::format("{:.6g}", value)); }
  void add_flag(std::string_view key, bool value) override { add_text(key, value ? "yes" : "no"); }
  void add_json(std::string_view key, std::string_view value) override { add_text(key, value); }
  void add_text(std::string_view key, std::string_view value) override {
    if (std::find(kBookkeeping.begin(), kBookkeeping.end(), key) != kBookkeeping.end()) return;
    lines_ += fmt::format("{}: {}\n", analysis::shortened(key), analysis::shortened(value, kMaxValueBytes));
  }

 private:
  static constexpr size_t kMaxValueBytes = 500;
  static constexpr size_t kMaxLinesBytes = 1500;
  // These ids are left out. They mean nothing to a reader, and they differ for every span, so that no two spans could
  // share one stored text.
  static constexpr std::array<std::string_view, 8> kBookkeeping{
      "External id", "external id",     "Ev Idx",    "Record function id",
      "correlation", "Sequence number", "Python id", "Python parent id"};

  std::string lines_;
};

analysis::DescribeSpan new_span_describer() {
  return [lines = std::make_shared<DetailLines>()](const trace::Track& track, const trace::Span& span) {
    return lines->of(track, span);
  };
}

std::string report_files_ending(std::string_view ending) {
  std::string text;
  for (const ReportFile& file : report_files()) {
    if (file.name.ends_with(ending)) text += file.text;
  }
  return text;
}

}  // namespace

std::vector<trace::FileInfo> write_html(trace::Trace& trace, OutputFile& out, const trace::Progress& progress) {
  analysis::ReportData data = analysis::gather_report(trace, new_span_describer, progress);
  out.write(fmt::format(fmt::runtime(report_files_ending(".html")), fmt::arg("style", report_files_ending(".css")),
                        fmt::arg("data", report_data_json(trace, data)),
                        fmt::arg("script", report_files_ending(".js"))));
  return std::move(data.explanation.file_infos);
}

}  // namespace opscope::exporters

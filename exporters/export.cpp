#include "exporters/export.hpp"

#include <fcntl.h>
#include <fmt/ranges.h>

#include <array>
#include <filesystem>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "exporters/formats/chrome.hpp"
#include "exporters/formats/csv.hpp"
#include "exporters/formats/folded.hpp"
#include "exporters/formats/kineto.hpp"
#include "exporters/formats/paddle.hpp"
#include "exporters/formats/perfetto.hpp"
#include "exporters/report/html.hpp"
#include "trace/inputs/recording_magic.hpp"

namespace opscope::exporters {
namespace {

std::vector<trace::FileInfo> refuse_parquet(trace::Trace& /*trace*/, OutputFile& /*out*/,
                                            const trace::Progress& /*progress*/) {
  throw Failure("Parquet is written by pyarrow; export it with the `opscope` command, or from Python");
}

constexpr std::array kFormats{Format{"chrome", ".json", write_chrome},
                              Format{"kineto", ".pt.trace.json", write_kineto},
                              Format{"perfetto", ".pftrace", write_perfetto},
                              Format{"paddle", ".pb", write_paddle},
                              Format{"folded", ".folded", write_folded},
                              Format{"csv", ".csv", write_csv},
                              Format{"html", ".html", write_html},
                              Format{"parquet", ".parquet", refuse_parquet}};
constexpr std::string_view kGzipEnding = ".gz";

}  // namespace

std::vector<std::string_view> format_names() {
  std::vector<std::string_view> names;
  names.reserve(kFormats.size());
  for (const Format& format : kFormats) names.push_back(format.name);
  return names;
}

const Format& choose_format(const std::string& path, std::string_view name) {
  if (path.empty()) throw BadUsage("the output path is empty; name a file such as trace.json");
  std::string plain = lower_case(path);
  if (plain.ends_with(kGzipEnding)) plain.resize(plain.size() - kGzipEnding.size());
  std::vector<std::string_view> endings;
  const Format* chosen = nullptr;
  for (const Format& format : kFormats) {
    const bool fits = name.empty() ? plain.ends_with(format.ending) : name == format.name;
    if (fits && (chosen == nullptr || format.ending.size() > chosen->ending.size())) chosen = &format;
    endings.push_back(format.ending);
  }
  if (chosen != nullptr && chosen->name == "parquet" && plain.size() < path.size())
    throw BadUsage("{}: Parquet is compressed already; leave out {}", path, kGzipEnding);
  if (chosen != nullptr) return *chosen;
  if (!name.empty()) throw BadUsage("unknown format '{}'; choose from {}", name, fmt::join(format_names(), ", "));
  if (path == "-") return kFormats.front();
  throw BadUsage(
      "{}: opscope writes no format with this file extension; use {} (with {} to compress), or name a format: {}", path,
      fmt::join(endings, ", "), kGzipEnding, fmt::join(format_names(), ", "));
}

void check_is_no_recording(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path, ignored) &&
      trace::starts_as_recording(File(path, O_RDONLY | O_NONBLOCK))) {
    throw Failure("{}: is a recording, which an export will not replace; choose another output", path);
  }
}

std::vector<trace::FileInfo> export_trace(trace::Trace& trace, const std::string& path, const Format& format,
                                          const trace::Progress& progress) {
  check_is_no_recording(path);
  std::error_code ignored;
  OutputFile out(path, lower_case(path).ends_with(kGzipEnding));
  auto file_infos = format.write(trace, out, progress);
  for (const trace::FileInfo& file_info : file_infos) {
    if (path != "-" && std::filesystem::equivalent(file_info.path, path, ignored)) {
      throw Failure("{}: is an input, which an export will not replace; choose another output", path);
    }
  }
  out.commit();
  return file_infos;
}

}  // namespace opscope::exporters

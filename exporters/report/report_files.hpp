// The files of exporters/report/page/, which the build embeds in the library.
#pragma once

#include <span>
#include <string_view>

namespace opscope::exporters {

struct ReportFile {
  std::string_view name;
  std::string_view text;
};

std::span<const ReportFile> report_files();

}  // namespace opscope::exporters

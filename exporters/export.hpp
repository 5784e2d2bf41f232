// The table of export formats, and the one way to write any of them. Use it from one thread at a time.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "exporters/output/output_file.hpp"
#include "trace/trace.hpp"

namespace opscope::exporters {

struct Format {
  std::string_view name;
  std::string_view ending;
  std::vector<trace::FileInfo> (*write)(trace::Trace&, OutputFile&, const trace::Progress&);
};

std::vector<std::string_view> format_names();

// The format called `name`, or if that is empty, the one for the path's ending. Throws BadUsage.
const Format& choose_format(const std::string& path, std::string_view name);

// A path that ends in .gz is gzipped.
std::vector<trace::FileInfo> export_trace(trace::Trace& trace, const std::string& path, const Format& format,
                                          const trace::Progress& progress = {});

}  // namespace opscope::exporters

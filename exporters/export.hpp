// The entry point for exports: chooses a format and writes a trace to a file. To add a format, add a line to the table
// in export.cpp.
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

// Returns the format called `name`. If `name` is empty, the path's extension chooses the format. Throws BadUsage if no
// format matches.
const Format& choose_format(const std::string& path, std::string_view name);

// Throws if an export to this path would replace a recording.
void check_is_no_recording(const std::string& path);

// Writes the trace to `path`, gzipped if the path ends in .gz. Returns what was learned about each input file.
std::vector<trace::FileInfo> export_trace(trace::Trace& trace, const std::string& path, const Format& format,
                                          const trace::Progress& progress = {});

}  // namespace opscope::exporters

// The `kineto` export format: JSON as torch.profiler writes it, with one complete (X) event for each span, and with
// torch.profiler's categories and argument keys.
#pragma once

#include <vector>

#include "exporters/output/output_file.hpp"
#include "trace/trace.hpp"

namespace opscope::exporters {

std::vector<trace::FileInfo> write_kineto(trace::Trace& trace, OutputFile& out, const trace::Progress& progress);

// One profile that opscope records in place of torch.profiler.
struct KinetoProfile {
  trace::Window window;
  std::string members;  // Top-level members, each followed by a comma. They include "distributedInfo".
  bool has_samples;     // Also draw Python's functions.
  std::function<trace::FileInfo(trace::Sink&)> read;
};

void write_kineto_profile(trace::Trace& trace, OutputFile& out, const KinetoProfile& profile);

}  // namespace opscope::exporters

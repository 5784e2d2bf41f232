// The numbers of the HTML report. Their amount has a bound, whatever the trace. Use it from one thread at a time.
#pragma once

#include <vector>

#include "analysis/explain/explain.hpp"
#include "analysis/memory/curves.hpp"
#include "analysis/report/flame_graph.hpp"
#include "analysis/report/timeline_excerpt.hpp"
#include "analysis/summary/summary.hpp"

namespace opscope::analysis {

struct ProcessPicture {
  size_t process = 0;
  FlameGraph by_module;
  FlameGraph by_call;
  FlameGraph by_function;  // From samples.
  std::vector<MemoryCurve> memory;
  bool left_out_curves = false;
  std::vector<TimelineExcerpt> timelines;
};

struct ReportData {
  Explanation explanation;
  Summary summary;                       // The rows with the most self time or the most device time.
  std::vector<ProcessPicture> pictures;  // Of a few processes, the most telling first.
};

// The tables of a part of a trace, and the flame graphs of one of its processes.
struct StretchData {
  ReportData report;  // Only its summary and one picture, without timelines.
  Summary kernels;
};

StretchData gather_stretch(trace::Trace& trace, size_t process);

// `new_describer` is called for each process, as what a describer remembers of one is not true of the next.
// Without one, the pictures have no timelines.
ReportData gather_report(trace::Trace& trace, const std::function<DescribeSpan()>& new_describer,
                         const trace::Progress& progress);

}  // namespace opscope::analysis

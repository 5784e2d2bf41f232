#include "analysis/report/report_data.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <numeric>

#include "analysis/samples/python_spans.hpp"
#include "base/parallel.hpp"
#include "trace/filters/tee.hpp"

namespace opscope::analysis {
namespace {

// These limits keep the report's data under 5.5 MB. The limits on spans and nodes are for all pictures together.
constexpr size_t kMaxPictures = 4;
constexpr size_t kMaxReportSpans = 40'000;
constexpr size_t kMaxReportNodes = 15'000;
constexpr size_t kMaxReportRows = 500;

// Chooses the processes to draw: first the ranks that a finding names, then those with the slowest step.
std::vector<size_t> most_telling_processes(const Explanation& explanation) {
  const auto weight = [&](size_t index) {
    const ProcessFigures& one = explanation.processes[index];
    const bool named = one.process.rank && std::any_of(explanation.findings.begin(), explanation.findings.end(),
                                                       [&](const Finding& it) { return it.rank == one.process.rank; });
    return std::tuple(named, one.steps ? one.steps->slowest.duration_ns() : 0, explanation.file_infos[index].spans);
  };
  std::vector<size_t> order(explanation.processes.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) { return weight(a) > weight(b); });
  order.resize(std::min(order.size(), kMaxPictures));
  return order;
}

std::vector<std::pair<std::string, trace::Window>> stretches_to_show(const ProcessFigures& figures, uint64_t spans,
                                                                     size_t max_spans) {
  if (const auto& steps = figures.steps) {
    // It reaches from the host's first work on the step to the device's last.
    const auto stretch = [](const std::string& title, const TimedStep& step) {
      return std::pair(fmt::format("{} ({})", title, step.number), trace::Window{step.host.from_ns, step.end_ns});
    };
    const std::string noun = steps->kind.noun();
    if (steps->typical.number == steps->slowest.number) return {stretch("Step", steps->typical)};
    return {stretch("Typical " + noun, steps->typical), stretch("Slowest " + noun, steps->slowest)};
  }
  const Extent& extent = figures.split_extent;
  if (extent.empty()) return {};
  const std::pair<std::string, trace::Window> whole(
      figures.breakdown.start_up.total_ns() > 0 ? "After start-up" : "Whole trace",
      {extent.begin_ns, std::max(extent.end_ns, extent.begin_ns + 1)});
  if (spans <= max_spans) return {whole};
  // The second stretch is short enough that its spans are likely to fit the limit.
  const auto length_ns = static_cast<int64_t>(extent.length_ns() / (spans / max_spans + 1) / 4 + 1);
  const int64_t middle_ns = std::midpoint(extent.begin_ns, extent.end_ns);
  return {whole, {"The middle of the trace, in detail", {middle_ns, middle_ns + length_ns}}};
}

// If there are too many runs, it keeps the longest.
std::vector<PathRun> path_in(const PathRuns& all, size_t process, const trace::Window& window, size_t max_runs) {
  std::vector<PathRun> runs;
  std::ranges::copy_if(all.runs, std::back_inserter(runs), [&](const PathRun& run) {
    return run.process == process && run.begin_ns < window.to_ns && run.end_ns > window.from_ns;
  });
  std::ranges::stable_sort(runs, std::greater(), [](const PathRun& run) { return run.end_ns - run.begin_ns; });
  runs.resize(std::min(runs.size(), max_runs));
  return runs;
}

void add_flames(FlameBuilder& flames, const trace::Samples& samples, size_t max_nodes, ProcessPicture& picture) {
  picture.by_function = flame_of_samples(samples, max_nodes / 3);
  picture.by_module = flames.take_by_module(max_nodes / 3);
  picture.by_call = flames.take_by_call(max_nodes / 3);
}

trace::Samples sampled_in(trace::Trace& trace, size_t process) {
  return trace.has_sampler(process) ? trace.read_samples(process) : trace::Samples();
}

void draw_picture(trace::Trace& trace, const Explanation& explanation, size_t pictures, const DescribeSpan& describe,
                  const trace::Progress& progress, ProcessPicture& picture) {
  const ProcessFigures& figures = explanation.processes[picture.process];
  const size_t max_spans = kMaxReportSpans / pictures;
  auto stretches = stretches_to_show(figures, explanation.file_infos[picture.process].spans, max_spans);
  if (!describe) stretches.clear();
  FlameBuilder flames;
  MemoryCurveBuilder memory(figures.extent);
  std::deque<ExcerptBuilder> excerpts;
  std::vector<trace::Sink*> all{&flames, &memory};
  for (const auto& [title, window] : stretches) {
    all.push_back(&excerpts.emplace_back(title, window, max_spans / stretches.size(), describe));
  }
  trace::Tee sinks(std::move(all));
  const uint32_t tracks = trace.read_one(picture.process, sinks, progress).tracks;
  const trace::Samples samples = sampled_in(trace, picture.process);
  for (ExcerptBuilder& excerpt : excerpts) send_python_spans(samples, tracks, excerpt);
  add_flames(flames, samples, kMaxReportNodes / pictures, picture);
  picture.memory = memory.take();
  picture.left_out_curves = memory.left_out_curves();
  for (ExcerptBuilder& excerpt : excerpts) {
    TimelineExcerpt& timeline = picture.timelines.emplace_back(excerpt.take());
    timeline.critical_path = path_in(explanation.path_runs, picture.process, timeline.window, max_spans / 4);
  }
}

void keep_top_rows(Summary& summary) {
  std::vector<SummaryRow>& rows = summary.rows;
  if (rows.size() <= kMaxReportRows) return;
  std::stable_sort(rows.begin() + kMaxReportRows / 2, rows.end(),
                   [](const SummaryRow& a, const SummaryRow& b) { return a.device_ns > b.device_ns; });
  summary.rows_left_out += rows.size() - kMaxReportRows;
  rows.resize(kMaxReportRows);
  rows.shrink_to_fit();
}

}  // namespace

StretchData gather_stretch(trace::Trace& trace, size_t process) {
  StretchData data;
  data.report.summary = summarize(trace, {});
  keep_top_rows(data.report.summary);
  if (data.report.summary.has_device_work) data.kernels = summarize(trace, {"kernel", "total", kMaxReportRows});
  FlameBuilder flames;
  trace.read_one(process, flames);
  add_flames(flames, sampled_in(trace, process), kMaxReportNodes, data.report.pictures.emplace_back());
  return data;
}

ReportData gather_report(trace::Trace& trace, const std::function<DescribeSpan()>& new_describer,
                         const trace::Progress& progress) {
  const auto third = [&](size_t index) { return trace::part_of(progress, index, 3); };
  ReportData data;
  data.explanation = explain(trace, third(0));
  data.summary = summarize(trace, {}, third(1));
  keep_top_rows(data.summary);
  const std::vector<size_t> processes = most_telling_processes(data.explanation);
  data.pictures.resize(processes.size());
  in_parallel(processes.size(), [&](size_t at) {
    data.pictures[at].process = processes[at];
    draw_picture(trace, data.explanation, processes.size(), new_describer ? new_describer() : nullptr,
                 at == 0 ? third(2) : trace::Progress(), data.pictures[at]);
  });
  return data;
}

}  // namespace opscope::analysis

#include "exporters/report/report_json.hpp"

#include <fmt/ranges.h>

#include <set>
#include <unordered_map>

#include "analysis/info.hpp"
#include "analysis/wording.hpp"
#include "exporters/text/explain_text.hpp"
#include "exporters/text/info_text.hpp"
#include "exporters/text/summary_text.hpp"
#include "exporters/text/text.hpp"

namespace opscope::exporters {
namespace {

constexpr size_t kReportTextBytes = 2'500'000;
constexpr size_t kMaxReportWarnings = 20;
constexpr size_t kMaxReportTracks = 200;
constexpr uint32_t kMaxReportSpanDepth = 64;

std::string without_markup(std::string_view json) {
  std::string out;
  for (const char c : json) out += c == '<' ? std::string_view("\\u003c") : std::string_view(&c, 1);
  return out;
}

std::string json_list(const std::vector<std::string>& values) { return fmt::format("[{}]", fmt::join(values, ",")); }

// Stores each distinct text once; the JSON refers to it by index. Once kReportTextBytes are used, every new text gets
// index 1, which reads "(left out)".
class ReportTexts {
 public:
  ReportTexts() {
    id_of("");
    id_of("(left out)");
  }

  size_t id_of(const std::string& text) {
    if (const auto found = ids_.find(text); found != ids_.end()) return found->second;
    std::string json = without_markup(json_string(text));
    if (bytes_ + json.size() > kReportTextBytes) {
      is_full_ = true;
      return 1;
    }
    bytes_ += json.size() + 1;
    texts_.push_back(std::move(json));
    return ids_[text] = texts_.size() - 1;
  }

  bool is_full() const { return is_full_; }
  std::string json() const { return json_list(texts_); }

 private:
  std::unordered_map<std::string, size_t> ids_;
  std::vector<std::string> texts_;
  size_t bytes_ = 0;
  bool is_full_ = false;
};

int category_number(std::optional<trace::Category> category) { return category ? static_cast<int>(*category) : -1; }

class ReportWriter {
 public:
  ReportWriter(const trace::Trace& trace, const analysis::ReportData& data) : trace_(trace), data_(data) {}

  // Texts are stored in order of importance, in case they do not all fit: first the names in the table of operators,
  // then all other names, and last the spans' details.
  std::string json() {
    JsonObject report = overview();
    report.add("operators", operators());
    if (data_.summary.sample) report.add("sampling", sampling_note(data_.summary));
    for (const analysis::ProcessPicture& picture : data_.pictures) {
      for (const auto& timeline : picture.timelines) {
        for (const analysis::ExcerptSpan& span : timeline.spans) texts_.id_of(span.name);
      }
    }
    std::vector<JsonObject> pictures;
    pictures.reserve(data_.pictures.size());
    for (const analysis::ProcessPicture& picture : data_.pictures) pictures.push_back(picture_object(picture));
    if (texts_.is_full())
      left_out_.emplace_back("Some names and details of spans. The report shows \"(left out)\" in their place.");
    return without_markup(
        report.add("processes", pictures).add("left_out", left_out_).add_json("texts", texts_.json()).text());
  }

  std::string stretch_json(const analysis::Summary& kernels) {
    JsonObject stretch;
    stretch.add("operators", operators());
    std::vector<JsonObject> rows;
    rows.reserve(kernels.rows.size());
    for (const analysis::SummaryRow& row : kernels.rows) {
      rows.push_back(JsonObject()
                         .add("name", analysis::shortened(row.name, 400))
                         .add("type", row.category)
                         .add("total_ns", row.total_ns)
                         .add("count", row.count)
                         .add("max_ns", row.max_ns));
    }
    add_flames(data_.pictures.front(), stretch);
    return stretch.add("kernels", rows).add("left_out", left_out_).add_json("texts", texts_.json()).text();
  }

 private:
  static JsonObject place(size_t process, const trace::Step& step) {
    return JsonObject()
        .add("process", process)
        .add("begin", step.host.from_ns)
        .add("end", std::max(step.host.to_ns, step.end_ns));
  }

  // Where the viewer goes for each finding: to its slowest step, to the end of a job that hung or died, or else to a
  // typical step.
  std::vector<JsonObject> places() const {
    const analysis::Explanation& explanation = data_.explanation;
    std::vector<JsonObject> all;
    for (const analysis::Finding& finding : explanation.findings) {
      size_t process = explanation.process_of_steps;
      for (size_t at = 0; at < explanation.processes.size(); ++at) {
        if (finding.rank && explanation.processes[at].process.rank == finding.rank) process = at;
      }
      const analysis::ProcessFigures& figures = explanation.processes[process];
      trace::Step step{0, {figures.extent.begin_ns, figures.extent.end_ns}};
      if (!finding.steps.empty()) {
        step = finding.steps.front();
      } else if (finding.is_stuck() || finding.comes_first) {
        if (figures.steps) step.host.from_ns = figures.steps->bars.back().host.from_ns;
        step.host.to_ns = std::max(step.host.to_ns, explanation.file_infos[process].duration_ns);
      } else if (figures.steps) {
        step = figures.steps->typical;
      }
      all.push_back(place(process, step));
    }
    return all;
  }

  void add_flames(const analysis::ProcessPicture& picture, JsonObject& object) {
    if (picture.by_module.is_pruned || picture.by_call.is_pruned || picture.by_function.is_pruned) {
      left_out_.push_back(fmt::format("The smallest and deepest frames of the flame graph{}.", whose_));
    }
    object.add_json("by_module", flame(picture.by_module))
        .add_json("by_call", flame(picture.by_call))
        .add_json("by_function", flame(picture.by_function));
  }

  JsonObject overview() {
    const std::vector<trace::FileInfo>& file_infos = data_.explanation.file_infos;
    const trace::FileInfo all = analysis::combine(file_infos);
    std::vector<std::string> warnings = warnings_of(trace_, file_infos);
    if (warnings.size() > kMaxReportWarnings) {
      left_out_.push_back(count_of(warnings.size() - kMaxReportWarnings, "more warning") + ".");
      warnings.resize(kMaxReportWarnings);
    }
    for (std::string& warning : warnings) warning = analysis::shortened(warning, 600);
    if (file_infos.size() > data_.pictures.size()) {
      left_out_.push_back(fmt::format("The steps, flame graphs, memory and timelines of {} of the {} processes.",
                                      format_count(file_infos.size() - data_.pictures.size()),
                                      format_count(file_infos.size())));
    }
    JsonObject path_parts;
    for (const auto& [key, words] : analysis::kPathPartNames) path_parts.add(key, words);
    const std::string& path = file_infos.front().path;
    return JsonObject()
        .add("title", analysis::shortened(path.substr(path.rfind('/') + 1)))
        .add("files", file_infos.size())
        .add("spans", all.spans)
        .add("threads", all.threads)
        .add("duration_ns", all.duration_ns)
        .add("warnings", warnings)
        .add("categories", std::vector<std::string>(trace::kCategoryNames.begin(), trace::kCategoryNames.end()))
        .add("path_parts", path_parts)
        .add("places", places())
        .add("explanation", explanation_object(data_.explanation));
  }

  std::vector<JsonObject> operators() {
    if (data_.summary.rows_left_out > 0) {
      left_out_.push_back(count_of(data_.summary.rows_left_out, "row") +
                          " of the operator table: the operators that took the least time.");
    }
    std::vector<JsonObject> rows;
    for (const analysis::SummaryRow& row : data_.summary.rows) {
      rows.push_back(JsonObject()
                         .add("name", texts_.id_of(analysis::shortened(row.name, 400)))
                         .add("category", row.category)
                         .add("count", row.count)
                         .add("self_ns", row.self_ns)
                         .add("total_ns", row.total_ns)
                         .add("mean_ns", row.mean_ns)
                         .add("p99_ns", row.p99_ns)
                         .add("max_ns", row.max_ns)
                         .add("device_ns", row.device_ns));
      if (data_.summary.sample) rows.back().add("estimated", row.estimated).add("samples", row.samples);
    }
    return rows;
  }

  JsonObject picture_object(const analysis::ProcessPicture& picture) {
    const analysis::ProcessFigures& figures = data_.explanation.processes[picture.process];
    const std::string title = analysis::process_title(figures.process);
    whose_ = data_.pictures.size() > 1 ? " of " + title : "";
    JsonObject object;
    object.add("title", title).add("memory", memory(picture));
    if (figures.steps) object.add("steps", steps(*figures.steps, picture.process));
    add_flames(picture, object);
    std::vector<JsonObject> timelines;
    timelines.reserve(picture.timelines.size());
    for (const analysis::TimelineExcerpt& excerpt : picture.timelines) timelines.push_back(timeline(excerpt));
    return object.add("timelines", timelines);
  }

  JsonObject steps(const analysis::StepFigures& figures, size_t process) {
    if (figures.steps_per_bar > 1) {
      left_out_.push_back(fmt::format("Some steps{}: each bar shows the slowest of {} consecutive steps.", whose_,
                                      format_count(figures.steps_per_bar)));
    }
    std::vector<JsonObject> bars;
    bars.reserve(figures.bars.size());
    for (const analysis::TimedStep& step : figures.bars)
      bars.push_back(step_object(step).add("place", place(process, step)));
    return JsonObject()
        .add("bars", bars)
        .add("basis", figures.kind.sentence())
        .add("typical", step_object(figures.typical))
        .add("slowest", step_object(figures.slowest));
  }

  std::vector<JsonObject> memory(const analysis::ProcessPicture& picture) {
    if (picture.left_out_curves) {
      left_out_.push_back(fmt::format("The memory curves{} after the first {}.", whose_, picture.memory.size()));
    }
    std::vector<JsonObject> curves;
    for (const analysis::MemoryCurve& curve : picture.memory) {
      std::vector<std::string> points;
      points.reserve(curve.points.size());
      for (const auto& [ns, bytes] : curve.points) points.push_back(fmt::format("[{},{}]", ns, bytes));
      curves.push_back(JsonObject().add("name", curve.name).add_json("points", json_list(points)));
    }
    return curves;
  }

  std::string flame(const analysis::FlameGraph& graph) {
    std::vector<std::string> nodes;
    nodes.reserve(graph.nodes.size());
    for (const analysis::FlameNode& node : graph.nodes) {
      nodes.push_back(fmt::format("[{},{},{},{},{},{}]", node.parent, texts_.id_of(node.name),
                                  category_number(node.category), node.count, node.host_ns, node.device_ns));
    }
    return json_list(nodes);
  }

  JsonObject timeline(const analysis::TimelineExcerpt& excerpt) {
    const int64_t zero_ns = excerpt.window.from_ns;
    std::set<uint32_t> shown;
    std::vector<std::string> spans;
    for (const analysis::ExcerptSpan& span : excerpt.spans) {
      if (span.depth >= kMaxReportSpanDepth || (shown.size() == kMaxReportTracks && !shown.contains(span.track)))
        continue;
      shown.insert(span.track);
      spans.push_back(fmt::format(
          "[{},{},{},{},{},{},{}{}]", span.track, span.depth, span.begin_ns - zero_ns, span.end_ns - span.begin_ns,
          texts_.id_of(span.name), category_number(span.category), texts_.id_of(span.description),
          span.launch ? fmt::format(",{},{}", span.launch->tid, span.launch->ns - zero_ns) : ""));
    }
    std::vector<JsonObject> tracks;
    for (const uint32_t index : shown) {
      const trace::Track& track = excerpt.tracks[index];
      tracks.push_back(JsonObject()
                           .add("index", index)
                           .add("name", texts_.id_of(analysis::shortened(track.name)))
                           .add("kind", static_cast<int>(track.kind))
                           .add("tid", track.tid)
                           .add("lane", track.lane));
    }
    std::vector<std::string> path;
    for (const analysis::PathRun& run : excerpt.critical_path) {
      if (shown.contains(run.track))
        path.push_back(fmt::format("[{},{},{}]", run.track, run.begin_ns - zero_ns, run.end_ns - run.begin_ns));
    }
    const std::string missing = describe_missing(excerpt, spans.size());
    if (!missing.empty())
      left_out_.push_back(fmt::format("From the timeline \"{}\"{}: {}", excerpt.title, whose_, missing));
    return JsonObject()
        .add("title", excerpt.title)
        .add("begin_ns", zero_ns)
        .add("length_ns", excerpt.window.to_ns - zero_ns)
        .add("missing", missing)
        .add("tracks", tracks)
        .add_json("critical_path", json_list(path))
        .add_json("spans", json_list(spans));
  }

  static std::string describe_missing(const analysis::TimelineExcerpt& excerpt, size_t written) {
    std::vector<std::string> parts;
    if (excerpt.spans_left_out > 0) {
      const analysis::ExcerptSpan& shortest = excerpt.spans.back();
      parts.push_back(fmt::format("{} that took {} or less", count_of(excerpt.spans_left_out, "span"),
                                  format_duration(static_cast<uint64_t>(shortest.end_ns - shortest.begin_ns))));
    }
    if (written < excerpt.spans.size()) {
      parts.push_back(fmt::format("{} nested more than {} deep or beyond the first {} tracks",
                                  count_of(excerpt.spans.size() - written, "span"), kMaxReportSpanDepth,
                                  kMaxReportTracks));
    }
    return parts.empty() ? "" : fmt::format("{}.", fmt::join(parts, ", and "));
  }

  const trace::Trace& trace_;
  const analysis::ReportData& data_;
  ReportTexts texts_;
  std::vector<std::string> left_out_;
  std::string whose_;  // Such as " of rank 3", for the process being written. Empty if the report has only one.
};

}  // namespace

std::string stretch_json(const trace::Trace& trace, const analysis::StretchData& data) {
  return ReportWriter(trace, data.report).stretch_json(data.kernels);
}

std::string report_data_json(const trace::Trace& trace, const analysis::ReportData& data) {
  return ReportWriter(trace, data).json();
}

}  // namespace opscope::exporters

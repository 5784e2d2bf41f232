#include "cli/view/routes.hpp"

#include <fmt/format.h>

#include "analysis/report/report_data.hpp"
#include "base/failure.hpp"
#include "base/scratch.hpp"
#include "base/text.hpp"
#include "exporters/formats/perfetto.hpp"
#include "exporters/output/json.hpp"
#include "exporters/report/html.hpp"
#include "exporters/report/report_json.hpp"
#include "exporters/report/view_json.hpp"
#include "importers/open.hpp"

namespace opscope::cli {
namespace routes {
namespace {

using exporters::JsonObject;

constexpr int64_t kMaxTimeNs = int64_t{1} << 61;
constexpr int64_t kMaxPixels = 8192;

HttpResponse json(std::string text) { return {"application/json", std::move(text)}; }

// A request with the state of the viewer at its arrival.
struct Question {
  std::string text(const std::string& name) const {
    const auto found = request.query.find(name);
    return found != request.query.end() ? found->second : "";
  }

  int64_t number(const std::string& name, int64_t lowest, int64_t highest) const {
    const auto value = parse_number<int64_t>(text(name));
    if (!value || *value < lowest || *value > highest)
      throw BadUsage("`{}` must be a whole number from {} to {}", name, lowest, highest);
    return *value;
  }

  trace::Window window() const {
    const int64_t from_ns = number("from", 0, kMaxTimeNs);
    return {from_ns, number("to", from_ns + 1, kMaxTimeNs)};
  }

  std::optional<size_t> process() const {
    if (text("process") == "all") return std::nullopt;
    return static_cast<size_t>(number("process", 0, std::ssize(known.index->processes) - 1));
  }

  analysis::PlacedBlock span() const {
    return {static_cast<size_t>(number("track", 0, std::ssize(known.index->tracks) - 1)),
            {.begin_ns = number("begin", 0, kMaxTimeNs),
             .end_ns = number("end", 0, kMaxTimeNs),
             .depth = static_cast<uint32_t>(number("depth", 0, analysis::kMaxViewDepth))}};
  }

  trace::Trace stretch() const {
    const trace::Window asked = window();
    return importers::open_trace(viewed->inputs().paths, {asked.from_ns, asked.to_ns, std::nullopt});
  }

  ViewedTrace* viewed;
  ViewedTrace::Known known;
  HttpRequest request;
};

HttpResponse status(ViewedTrace& viewed, const ViewedTrace::Known& known) {
  return json(JsonObject()
                  .add("title", std::filesystem::path(viewed.inputs().paths.front()).string())
                  .add("work", known.work)
                  .add("progress", viewed.progress())
                  .add("error", known.error)
                  .add("is_growing", known.is_growing)
                  .add("has_whole_path", known.path->are_complete)
                  .add("index_version", known.index_version)
                  .add("report_version", known.report_version)
                  .text());
}

HttpResponse outline(const Question& asked) { return json(exporters::outline_json(*asked.known.index)); }

HttpResponse picture(const Question& asked) {
  return json(exporters::picture_json(*asked.known.index, *asked.known.path,
                                      {asked.process(), asked.window(), asked.number("pixels", 1, kMaxPixels)}));
}

// `go` is "next" or "previous", from the span that the request describes, or "longest". Without it, this only counts.
HttpResponse search(const Question& asked) {
  const analysis::TimelineIndex& index = *asked.known.index;
  const analysis::Matches matches = index.search(asked.text("words"));
  const std::string go = asked.text("go");
  std::optional<analysis::PlacedBlock> found;
  if (go == "longest") found = matches.longest;
  if (go == "next" || go == "previous") found = index.next_match(matches, asked.span(), go == "previous");
  return json(exporters::matches_json(index, matches, found));
}

HttpResponse details(const Question& asked) {
  const analysis::TimelineIndex& index = *asked.known.index;
  const analysis::PlacedBlock span = asked.span();
  std::string lines;
  for (const analysis::Block& block : index.picture(span.track, {span.block.begin_ns, span.block.begin_ns + 1}, -1)) {
    if (block.depth == span.block.depth && block.begin_ns == span.block.begin_ns && block.end_ns == span.block.end_ns)
      lines = asked.viewed->describe(index, {span.track, block});
  }
  return json(JsonObject().add("lines", lines).text());
}

HttpResponse stretch(const Question& asked) {
  trace::Trace trace = asked.stretch();
  const size_t process = std::min(asked.process().value_or(0), trace.processes().size() - 1);
  return json(exporters::stretch_json(trace, analysis::gather_stretch(trace, process)));
}

HttpResponse download(const Question& asked) {
  trace::Trace trace = asked.stretch();
  HttpResponse response{"application/octet-stream", "", 200, scratch_file(), "stretch.pftrace"};
  if (!response.file) throw Failure("cannot create a temporary file; set TMPDIR to another folder");
  exporters::OutputFile out(File::duplicate(response.file.descriptor()), response.file_name);
  exporters::write_perfetto(trace, out, {});
  out.commit();
  return response;
}

constexpr auto kRoutes =
    std::to_array<std::pair<std::string_view, HttpResponse (*)(const Question&)>>({{"outline", outline},
                                                                                   {"picture", picture},
                                                                                   {"search", search},
                                                                                   {"details", details},
                                                                                   {"stretch", stretch},
                                                                                   {"download", download}});

}  // namespace
}  // namespace routes

std::variant<HttpResponse, HttpServer::Answer> route_view(ViewedTrace& viewed, const std::string& name,
                                                          const HttpRequest& request) {
  if (name.empty()) return HttpResponse{"text/html; charset=utf-8", exporters::viewer_page()};
  const ViewedTrace::Known known = viewed.known();
  if (name == "status") return routes::status(viewed, known);
  if (name == "report") return known.report ? routes::json(*known.report) : refusal(503, "the report is not ready yet");
  const auto* route = std::ranges::find(routes::kRoutes, name, [](const auto& one) { return one.first; });
  if (route == routes::kRoutes.end()) return refusal(404, "there is no such page");
  if (!known.index) return refusal(503, "the timeline is not ready yet");
  return [answer = route->second, asked = routes::Question{&viewed, known, request}] { return answer(asked); };
}

}  // namespace opscope::cli

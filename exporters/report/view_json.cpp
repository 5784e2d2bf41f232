#include "exporters/report/view_json.hpp"

#include <fmt/format.h>

#include <iterator>
#include <unordered_map>

#include "exporters/output/json.hpp"
#include "exporters/text/text.hpp"

namespace opscope::exporters {
namespace view_json {
namespace {

constexpr size_t kMaxPictureTracks = 400;
constexpr size_t kMaxPictureBlocks = 150'000;
constexpr int64_t kPixelsPerBlock = 2;
constexpr int kStepsKind = -1;

std::string closed_list(std::string items) {
  if (!items.empty()) items.pop_back();
  return "[" + items + "]";
}

// Runs that are closer together than the resolution are drawn as one.
void add_path(std::string& out, size_t id, std::span<const analysis::PathRun> runs, const trace::Window& window,
              int64_t resolution_ns) {
  auto run = std::partition_point(runs.begin(), runs.end(), [&](const auto& it) { return it.end_ns < window.from_ns; });
  while (run != runs.end() && run->begin_ns < window.to_ns) {
    const int64_t begin_ns = run->begin_ns;
    int64_t end_ns = run->end_ns;
    for (++run; run != runs.end() && run->begin_ns - end_ns < resolution_ns && end_ns < window.to_ns; ++run)
      end_ns = run->end_ns;
    out += fmt::format("[{},{},{}],", id, begin_ns, end_ns - begin_ns);
  }
}

}  // namespace
}  // namespace view_json

std::string outline_json(const analysis::TimelineIndex& index) {
  const bool is_empty = index.tracks.empty();
  return JsonObject()
      .add("from_ns", is_empty ? 0 : index.extent.from_ns)
      .add("to_ns", is_empty ? 0 : std::max(index.extent.to_ns, index.extent.from_ns + 1))
      .add("processes", index.processes)
      .add("warnings", index.warnings)
      .text();
}

std::string picture_json(const analysis::TimelineIndex& index, const analysis::PathRuns& path,
                         const PictureQuery& query) {
  const int64_t resolution_ns = (query.window.to_ns - query.window.from_ns) / query.pixels * view_json::kPixelsPerBlock;
  std::vector<std::string> texts;
  std::unordered_map<uint32_t, size_t> text_ids;  // By label: where its name is. Its note follows.
  std::vector<JsonObject> tracks;
  std::string spans;
  std::string runs;
  size_t blocks = 0;
  size_t left_out = 0;
  for (size_t id = 0; id < index.tracks.size(); ++id) {
    const auto& [process, has_steps, track, levels] = index.tracks[id];
    const analysis::Tile& whole = levels.back().front();
    if (query.process.value_or(process) != process || whole.to_ns < query.window.from_ns ||
        whole.earliest_ns >= query.window.to_ns)
      continue;
    if (tracks.size() == view_json::kMaxPictureTracks || blocks > view_json::kMaxPictureBlocks) {
      ++left_out;
      continue;
    }
    const std::vector<analysis::Block> picture = index.picture(id, query.window, resolution_ns);
    if (picture.empty()) continue;
    blocks += picture.size();
    tracks.push_back(JsonObject()
                         .add("index", id)
                         .add("process", process)
                         .add("name", texts.size())
                         .add("kind", has_steps ? view_json::kStepsKind : static_cast<int>(track.kind))
                         .add("tid", track.tid)
                         .add("lane", track.lane));
    texts.push_back(track.name);
    for (const analysis::Block& block : picture) {
      const auto [text, is_new] = text_ids.try_emplace(block.label, texts.size());
      if (is_new)
        texts.insert(texts.end(), {std::string(index.name_of(block.label)), std::string(index.note_of(block.label))});
      fmt::format_to(std::back_inserter(spans), "[{},{},{},{},{},{},{},{},{},{}],", id, block.depth, block.begin_ns,
                     block.length_ns(), text->second, index.labels[block.label].category, text->second + 1,
                     block.launch_tid, block.launch_tid != 0 ? block.launch_ns : 0, block.count);
    }
    if (track.kind != trace::Track::Kind::kOther)
      view_json::add_path(runs, id, path.on(process, track.index), query.window, resolution_ns);
  }
  return JsonObject()
      .add("missing", left_out > 0 ? count_of(left_out, "more track") + ". Zoom in, or choose one process." : "")
      .add("tracks", tracks)
      .add("texts", texts)
      .add_json("critical_path", view_json::closed_list(std::move(runs)))
      .add_json("spans", view_json::closed_list(std::move(spans)))
      .text();
}

std::string matches_json(const analysis::TimelineIndex& index, const analysis::Matches& matches,
                         const std::optional<analysis::PlacedBlock>& found) {
  JsonObject json;
  json.add("count", matches.count).add("total_ns", matches.total_ns);
  if (!found) return json.text();
  return json
      .add("found", JsonObject()
                        .add("process", index.tracks[found->track].process)
                        .add("track", found->track)
                        .add("depth", found->block.depth)
                        .add("begin", found->block.begin_ns)
                        .add("end", found->block.end_ns))
      .text();
}

}  // namespace opscope::exporters

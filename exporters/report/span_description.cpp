#include "exporters/report/span_description.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <memory>

#include "analysis/wording.hpp"
#include "base/text.hpp"
#include "exporters/formats/common/span_args.hpp"

namespace opscope::exporters {
namespace {

// Formats a span's details as lines of "key: value".
class DetailLines : public SpanArgs {
 public:
  std::string of(const trace::Track& track, const trace::Span& span) {
    add_known_at_begin(track, span.details);
    add_known_at_end(span);
    return analysis::shortened(std::exchange(lines_, {}), kMaxLinesBytes);
  }

  void add_integer(std::string_view key, int64_t value) override { add_text(key, std::to_string(value)); }
  void add_real(std::string_view key, double value) override { add_text(key, fmt::format("{:.6g}", value)); }
  void add_flag(std::string_view key, bool value) override { add_text(key, value ? "yes" : "no"); }
  void add_json(std::string_view key, std::string_view value) override { add_text(key, value); }
  void add_text(std::string_view key, std::string_view value) override {
    if (std::find(kBookkeeping.begin(), kBookkeeping.end(), key) != kBookkeeping.end()) return;
    lines_ += fmt::format("{}: {}\n", analysis::shortened(key), analysis::shortened(value, kMaxValueBytes));
  }

 private:
  static constexpr size_t kMaxValueBytes = 500;
  static constexpr size_t kMaxLinesBytes = 1500;
  // These ids are left out. They mean nothing to a reader, and they differ for every span, so that no two spans could
  // share one stored text.
  static constexpr std::array<std::string_view, 8> kBookkeeping{
      "External id", "external id",     "Ev Idx",    "Record function id",
      "correlation", "Sequence number", "Python id", "Python parent id"};

  std::string lines_;
};

// Takes the span of this name that begins nearest to the wanted one. A read of a window can place device work slightly
// earlier than a read of the whole trace did.
class SpanFinder final : public trace::Consumer {
 public:
  SpanFinder(const trace::Track& track, std::string_view name, int64_t begin_ns)
      : track_(track), name_(name), begin_ns_(begin_ns) {}

  void end(const trace::Track& track, const trace::Span& span) override {
    const int64_t distance_ns = std::abs(span.begin_ns - begin_ns_);
    if (distance_ns > nearest_ns_ || track.name != track_.name || track.tid != track_.tid ||
        clip_text(span.name.text, analysis::Label::kMaxPartBytes) != name_)
      return;
    nearest_ns_ = distance_ns;
    // The window may have cut the span, which says nothing about the span itself.
    lines =
        DetailLines().of(track, {span.name, span.begin_ns, span.end_ns, span.cut && span.end_ns < to_ns, span.details});
  }

  int64_t to_ns = 0;
  std::string lines;

 private:
  const trace::Track& track_;
  std::string_view name_;
  int64_t begin_ns_;
  int64_t nearest_ns_ = trace::Window::kNoEnd;
};

std::string launchers_of(const analysis::TimelineIndex& index, uint32_t process, const analysis::Block& work) {
  constexpr size_t kMaxNamed = 3;
  for (size_t id = 0; id < index.tracks.size() && work.launch_tid != 0; ++id) {
    const trace::Track& track = index.tracks[id].track;
    if (index.tracks[id].process != process || track.tid != work.launch_tid || track.lane != 0) continue;
    std::vector<analysis::Block> around = index.picture(id, {work.launch_ns, work.launch_ns + 1}, -1);
    std::erase_if(around, [&](const analysis::Block& block) { return block.end_ns <= work.launch_ns; });
    std::ranges::sort(around, {}, &analysis::Block::depth);
    std::vector<std::string> names;
    for (const analysis::Block& block : std::span(around).last(std::min(around.size(), kMaxNamed)))
      names.emplace_back(index.name_of(block.label));
    if (!names.empty()) return fmt::format("Launched by: {}\n", fmt::join(names, " \u203a "));
  }
  return "";
}

}  // namespace

analysis::DescribeSpan new_span_describer() {
  return [lines = std::make_shared<DetailLines>()](const trace::Track& track, const trace::Span& span) {
    return lines->of(track, span);
  };
}

std::string describe_indexed_span(trace::Trace& trace, const analysis::TimelineIndex& index,
                                  const analysis::PlacedBlock& span) {
  constexpr int64_t kMarginNs = 100'000;
  constexpr int64_t kMaxReadNs = 200'000'000;  // Only a span's outputs need its end.
  const analysis::IndexedTrack& place = index.tracks[span.track];
  const analysis::Block& block = span.block;
  SpanFinder finder(place.track, index.name_of(block.label), block.begin_ns);
  finder.to_ns = std::min(block.end_ns, block.begin_ns + kMaxReadNs) + 1;
  if (!place.has_steps && place.process < trace.processes().size())
    trace.read_one(place.process, finder, {}, {block.begin_ns - kMarginNs, finder.to_ns});
  return launchers_of(index, place.process, block) + finder.lines;
}

}  // namespace opscope::exporters

#include "analysis/view/index_builder.hpp"

#include <fmt/format.h>

#include "analysis/samples/python_spans.hpp"
#include "analysis/step_words.hpp"
#include "analysis/view/tile_writer.hpp"
#include "analysis/wording.hpp"
#include "base/text.hpp"
#include "trace/model/name_cache.hpp"
#include "trace/names/foreign_names.hpp"
#include "trace/steps/scope_calls.hpp"

namespace opscope::analysis {
namespace index_builder {
namespace {

constexpr size_t kMaxNotedLabels = 400'000;
constexpr size_t kMaxLabels = 600'000;
constexpr size_t kMaxLabelTextBytes = 64 << 20;
constexpr size_t kMaxWaitingBlocks = 1 << 20;

class Builder final : public trace::Consumer {
 public:
  explicit Builder(TimelineIndex& index) : index_(index) { label_of("(other names)", "", 0); }

  void track(const trace::Track& track) override {
    if (track.index >= open_.size()) open_.resize(size_t{track.index} + 1);
    open_[track.index].track = track;
  }

  void begin(const trace::Track& track, const trace::Name& /*name*/, int64_t /*begin_ns*/,
             const trace::Details& /*details*/) override {
    ++open_[track.index].depth;
  }

  [[gnu::flatten]] void end(const trace::Track& track, const trace::Span& span) override {
    OpenTrack& open = open_[track.index];
    const trace::Details& details = span.details;
    Block block{.begin_ns = span.begin_ns, .end_ns = span.end_ns, .label = label_of(span), .depth = --open.depth};
    if (details.launch != nullptr) {
      block.launch_tid = details.launch->tid;
      block.launch_ns = details.launch->ns;
    }
    add(open, block);
  }

  void gap(const trace::Track& track, const trace::Gap& gap) override {
    OpenTrack& open = open_[track.index];
    add(open, {.begin_ns = gap.begin_ns,
               .end_ns = gap.end_ns,
               .label = label_of(trace::kLossName, "", Label::kLost),
               .depth = open.depth});
  }

  uint32_t track_count() const { return static_cast<uint32_t>(open_.size()); }

  // Steps that overlap go on different rows.
  void add_steps(const trace::Steps& steps, const std::optional<trace::Step>& unfinished) {
    const char* noun = StepKind(steps).noun();
    std::vector<Block> blocks;
    std::vector<int64_t> row_ends_ns;
    const auto add_step = [&](const trace::Step& step, std::string_view note) {
      const auto is_free = [&](int64_t end_ns) { return end_ns <= step.host.from_ns; };
      const auto row = static_cast<uint32_t>(std::ranges::find_if(row_ends_ns, is_free) - row_ends_ns.begin());
      if (row == row_ends_ns.size()) row_ends_ns.emplace_back();
      row_ends_ns[row] = step.host.to_ns;
      const bool has_room = index_.labels.size() < kMaxNotedLabels;
      lacks_notes_ |= !has_room;
      const uint32_t label = label_of(has_room ? fmt::format("{} {}", noun, step.number) : noun, note,
                                      static_cast<int32_t>(trace::Category::kScope));
      if (has_room && label != 0) index_.labels[label].is_step = true;
      blocks.push_back({.begin_ns = step.host.from_ns, .end_ns = step.host.to_ns, .label = label, .depth = row});
    };
    for (const trace::Step& step : steps.list) add_step(step, arguments_text(step));
    if (unfinished) add_step(*unfinished, "unfinished");
    std::ranges::stable_sort(blocks, {}, &Block::end_ns);
    OpenTrack& open = open_.emplace_back();
    open.track = {.index = track_count() - 1, .name = fmt::format("{}s", noun), .kind = trace::Track::Kind::kOther};
    for (const Block& block : blocks) add(open, block);
    if (open.place) index_.tracks[*open.place].has_steps = true;
  }

  void finish_process() {
    close_all_tiles();
    tiles_.finish_tracks();
    open_.clear();
    plain_labels_.clear();
    ++process_;
  }

  void add_warnings() {
    if (too_deep_ > 0) {
      index_.warnings.push_back(fmt::format("The timeline and its search leave out {} that lie more than {} deep.",
                                            count_of(too_deep_, "span"), kMaxViewDepth));
    }
    if (lacks_notes_) {
      index_.warnings.emplace_back(
          "The trace has too many different names and arguments for the search to know them all. To search the later "
          "ones, view a part of the trace with --from.");
    }
  }

 private:
  struct OpenTrack {
    trace::Track track;
    uint32_t depth = 0;
    std::optional<size_t> place;  // In the index, once it has a span.
    std::vector<Block> waiting;
  };

  uint32_t label_of(const trace::Span& span) {
    if (&span.details != &trace::kNoDetails) return noted_label_of(span);
    return plain_labels_.get(span.name, [&] { return noted_label_of(span); });
  }

  [[gnu::noinline]] uint32_t noted_label_of(const trace::Span& span) {
    const trace::Name& name = span.name;
    const auto with_note = [&](std::string_view note) {
      const bool is_sampled = name.other_category == trace::kSampleCategory;
      return label_of(name.text, note, static_cast<int32_t>(is_sampled ? trace::Category::kPython : name.category));
    };
    if (name.category == trace::Category::kScope && !span.details.arguments.empty()) {
      trace::Step call;
      call.arguments = trace::users_arguments(span.details.arguments);
      return with_note(arguments_text(call));
    }
    if (!span.details.module.empty()) return with_note(span.details.module);
    return plain_labels_.get(name, [&] { return with_note(""); });
  }

  [[gnu::noinline]] uint32_t label_of(std::string_view name, std::string_view note, int32_t category) {
    name = clip_text(name, Label::kMaxPartBytes);
    key_.assign(name).append(clip_text(note, Label::kMaxPartBytes));
    const auto tag = static_cast<uint32_t>(category + 1) << 16 | static_cast<uint32_t>(name.size());
    if (const auto known = index_.texts.find(key_, tag)) return *known;
    const size_t labels = index_.labels.size();
    if (labels >= (note.empty() ? kMaxLabels : kMaxNotedLabels) || index_.texts.size_bytes() > kMaxLabelTextBytes) {
      lacks_notes_ = true;
      return note.empty() ? 0 : label_of(name, "", category);
    }
    index_.labels.push_back({category, static_cast<uint16_t>(name.size()), false, 0, 0, {}});
    return index_.texts.intern(key_, tag);
  }

  void add(OpenTrack& open, const Block& block) {
    if (block.depth >= kMaxViewDepth) {
      ++too_deep_;
      return;
    }
    const size_t place = open.place ? *open.place : add_to_index(open);
    Label& label = index_.labels[block.label];
    label.total_ns += static_cast<uint64_t>(block.length_ns());
    // Copying the whole struct would read fields that were written a moment ago, which stalls the processor.
    Block& kept = open.waiting.emplace_back();
    kept.begin_ns = block.begin_ns;
    kept.end_ns = block.end_ns;
    kept.launch_ns = block.launch_ns;
    kept.label = block.label;
    kept.depth = block.depth;
    kept.launch_tid = block.launch_tid;
    if (label.count++ == 0 || block.length_ns() > label.longest.block.length_ns()) label.longest = {place, kept};
    ++waiting_;
    if (open.waiting.size() == Tile::kSpans) {
      close_tile(open);
    } else if (waiting_ > kMaxWaitingBlocks) {
      close_all_tiles();
    }
  }

  [[gnu::noinline]] size_t add_to_index(OpenTrack& open) {
    index_.tracks.push_back({process_, false, open.track, {}});
    return open.place.emplace(index_.tracks.size() - 1);
  }

  [[gnu::noinline]] void close_all_tiles() {
    for (OpenTrack& open : open_) {
      close_tile(open);
      open.waiting.shrink_to_fit();
    }
  }

  [[gnu::noinline]] void close_tile(OpenTrack& open) {
    if (!open.place || open.waiting.empty()) return;
    waiting_ -= open.waiting.size();
    tiles_.add(*open.place, open.waiting);
  }

  TimelineIndex& index_;
  TileWriter tiles_{index_};
  uint32_t process_ = 0;
  std::vector<OpenTrack> open_;  // By the index of the track in its process.
  trace::NameCache<uint32_t> plain_labels_;
  std::string key_;
  size_t waiting_ = 0;
  uint64_t too_deep_ = 0;
  bool lacks_notes_ = false;
};

// Returns the step that a job was in when it died, or that it is still in.
std::optional<trace::Step> unfinished_step(const trace::Steps& steps, const trace::FileInfo& file_info,
                                           std::optional<int64_t> end_ns) {
  const bool is_interrupted = !file_info.complete || file_info.ending.is_crash() ||
                              file_info.ending.kind == trace::Ending::Kind::kSignal ||
                              file_info.metadata.contains("snapshot");
  if (!is_interrupted || !end_ns || steps.basis != trace::Steps::Basis::kMarks || steps.list.empty())
    return std::nullopt;
  const trace::Step& last = steps.list.back();
  if (!file_info.steps || file_info.steps->last != last.number + 1 || *end_ns <= last.host.to_ns) return std::nullopt;
  return trace::Step{last.number + 1, {last.host.to_ns, *end_ns}};
}

}  // namespace
}  // namespace index_builder

std::vector<trace::FileInfo> build_index(trace::Trace& trace, TimelineIndex& index, const trace::Progress& progress) {
  index_builder::Builder builder(index);
  std::vector<trace::FileInfo> file_infos;
  const size_t processes = trace.processes().size();
  for (size_t process = 0; process < processes; ++process) {
    trace::Steps steps;
    file_infos.push_back(trace.read_with_steps(process, builder, trace::part_of(progress, process, processes), steps));
    if (trace.has_sampler(process))
      send_python_spans(trace.read_samples(process), std::max(builder.track_count(), file_infos.back().tracks),
                        builder);
    builder.add_steps(steps, index_builder::unfinished_step(steps, file_infos.back(), trace.end_of(process)));
    builder.finish_process();
    index.processes.push_back(process_title(trace.processes()[process]));
  }
  builder.add_warnings();
  return file_infos;
}

}  // namespace opscope::analysis

#include "analysis/report/timeline_excerpt.hpp"

#include <algorithm>

#include "analysis/wording.hpp"
#include "trace/names/foreign_names.hpp"

namespace opscope::analysis {
namespace {

constexpr size_t kMaxExcerptNameBytes = 400;

bool outlasts(const ExcerptSpan& a, const ExcerptSpan& b) { return a.end_ns - a.begin_ns > b.end_ns - b.begin_ns; }

}  // namespace

void ExcerptBuilder::track(const trace::Track& track) {
  stack_.add_track(track);
  excerpt_.tracks.resize(std::max<size_t>(excerpt_.tracks.size(), track.index + 1));
  excerpt_.tracks[track.index] = track;
}

void ExcerptBuilder::begin(const trace::Track& track, const trace::Name& /*name*/, int64_t /*begin_ns*/,
                           const trace::Details& /*details*/) {
  stack_.begin(track);
}

void ExcerptBuilder::end(const trace::Track& track, const trace::Span& span) {
  const uint32_t depth = stack_.end(track, span).depth;
  if (!make_room(span.begin_ns, span.end_ns)) return;
  const bool is_sampled = span.name.other_category == trace::kSampleCategory;
  keep({track.index, depth, span.begin_ns, span.end_ns, shortened(span.name.text, kMaxExcerptNameBytes),
        is_sampled ? trace::Category::kPython : span.name.category, describe_(track, span),
        span.details.launch != nullptr ? std::optional(*span.details.launch) : std::nullopt});
}

void ExcerptBuilder::gap(const trace::Track& track, const trace::Gap& gap) {
  if (!make_room(gap.begin_ns, gap.end_ns)) return;
  keep({track.index, stack_.open_spans(track), gap.begin_ns, gap.end_ns, std::string(trace::kLossName), std::nullopt});
}

bool ExcerptBuilder::make_room(int64_t begin_ns, int64_t end_ns) {
  const trace::Window& window = excerpt_.window;
  if (!window.holds(begin_ns) && (begin_ns >= window.to_ns || end_ns <= window.from_ns)) return false;
  std::vector<ExcerptSpan>& spans = excerpt_.spans;
  if (spans.size() < max_spans_) return true;
  ++excerpt_.spans_left_out;
  if (end_ns - begin_ns <= spans.front().end_ns - spans.front().begin_ns) return false;
  std::pop_heap(spans.begin(), spans.end(), outlasts);
  spans.pop_back();
  return true;
}

void ExcerptBuilder::keep(ExcerptSpan span) {
  excerpt_.spans.push_back(std::move(span));
  std::push_heap(excerpt_.spans.begin(), excerpt_.spans.end(), outlasts);
}

TimelineExcerpt ExcerptBuilder::take() {
  std::sort_heap(excerpt_.spans.begin(), excerpt_.spans.end(), outlasts);
  return std::move(excerpt_);
}

}  // namespace opscope::analysis

#include "analysis/explain/collectors/compilations.hpp"

#include <algorithm>
#include <utility>

#include "analysis/wording.hpp"
#include "trace/model/limit_hits.hpp"

namespace opscope::analysis {

void CompilationCollector::track(const trace::Track& track) {
  tracks_.resize(std::max<size_t>(tracks_.size(), track.index + 1));
}

void CompilationCollector::begin(const SpanBegin& event) {
  if (event.traits.is_frame_compilation || event.traits.compilations_before) {
    begin_compile_span(tracks_[event.track.index], event.name, event.traits);
  }
}

void CompilationCollector::end(const SpanEnd& event) {
  if (event.activity() == Activity::kCompilation && event.ends_activity()) {
    end_compilation(tracks_[event.track.index], event.span);
  }
}

void CompilationCollector::totals(const trace::Totals& totals, const NameTraits& traits, const Calls& /*calls*/) {
  stats_.has_compiled_code |= traits.is_frame_compilation || traits.compilations_before.has_value();
  if (!traits.is_frame_compilation) return;
  stats_.compilations.push_back(
      {0, totals.total_ns, shortened(totals.name.text), traits.compilations_before.value_or(0) > 0});
}

void CompilationCollector::finish() { trace::count_hits(stats_.file_info, trace::limit::kExplainNames, left_out_); }

void CompilationCollector::begin_compile_span(PerTrack& track, const trace::Name& name, const NameTraits& traits) {
  stats_.has_compiled_code = true;
  if (traits.is_frame_compilation && !track.in_progress) track.in_progress.emplace();
  if (!traits.compilations_before) return;
  Compilation* compilation = nullptr;
  if (traits.is_frame_compilation && track.in_progress) {
    compilation = &*track.in_progress;
  } else if (seen_regions_.size() < kMaxNames && seen_regions_.insert(shortened(name.text)).second && track.unnamed) {
    // Regions compiled earlier may run first, so only a region that is new can belong to the last compilation.
    compilation = &stats_.compilations[*track.unnamed];
    track.unnamed.reset();
  }
  if (compilation == nullptr) return;
  compilation->name = shortened(name.text);
  compilation->is_repeat = traits.compilations_before.value_or(0) > 0;
}

void CompilationCollector::end_compilation(PerTrack& track, const trace::Span& span) {
  std::optional<Compilation> compilation = std::exchange(track.in_progress, std::nullopt);
  if (!compilation) return;
  if (stats_.compilations.size() >= kMaxNames) {
    ++left_out_;
    return;
  }
  compilation->begin_ns = span.begin_ns;
  compilation->duration_ns = static_cast<uint64_t>(span.end_ns - span.begin_ns);
  track.unnamed.reset();
  if (compilation->name.empty()) track.unnamed = stats_.compilations.size();
  stats_.compilations.push_back(std::move(*compilation));
}

}  // namespace opscope::analysis

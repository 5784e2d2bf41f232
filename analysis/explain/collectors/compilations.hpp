// Lists torch.compile's compilations, and tells first compilations from repeats.
//
// A name that ends in two numbers, as in "0/2", tells how often a frame had been compiled before. opscope's own span
// around a compilation has such a name. Dynamo's span does not, so the compilation then takes the name of the next new
// compiled region that runs on the same thread.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "analysis/explain/collectors/collector.hpp"

namespace opscope::analysis {

class CompilationCollector : public Collector {
 public:
  using Collector::Collector;

  void track(const trace::Track& track);
  void begin(const SpanBegin& event);
  void end(const SpanEnd& event);
  void totals(const trace::Totals& totals, const NameTraits& traits, const Calls& calls);
  void finish();

 private:
  struct PerTrack {
    std::optional<Compilation> in_progress;
    std::optional<size_t> unnamed;  // The index of the last compilation, while it waits for a name.
  };

  [[gnu::noinline]] void begin_compile_span(PerTrack& track, const trace::Name& name, const NameTraits& traits);
  [[gnu::noinline]] void end_compilation(PerTrack& track, const trace::Span& span);

  std::vector<PerTrack> tracks_;
  std::set<std::string> seen_regions_;
  uint64_t left_out_ = 0;  // Compilations beyond the first kMaxNames.
};

}  // namespace opscope::analysis

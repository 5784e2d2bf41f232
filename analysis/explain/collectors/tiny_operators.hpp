// Counts the outermost operators that are shorter than kTinyOperatorNs, by name and by the place that called them. It
// also logs each run of consecutive tiny operators, including the short pauses between them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/explain/collectors/collector.hpp"
#include "trace/model/name_cache.hpp"

namespace opscope::analysis {

class TinyOperatorCollector : public Collector {
 public:
  using Collector::Collector;

  void track(const trace::Track& track);
  void end(const SpanEnd& event);
  void totals(const trace::Totals& totals, const NameTraits& traits, const Calls& calls);

 private:
  void add(const SpanEnd& event);
  [[gnu::noinline]] Calls& row_of(const trace::Name& name);
  [[gnu::noinline]] void change_site(const trace::Details& details);

  std::vector<std::optional<int64_t>> run_end_ns_;  // By track: when its last operator ended, if that one was tiny.
  trace::NameCache<Calls*> rows_;
  // The place of the last tiny operator. The next one usually comes from the same place.
  const trace::Frame* last_stack_ = nullptr;
  std::string last_module_;
  Calls* last_site_ = nullptr;
};

}  // namespace opscope::analysis

// Adds up device work by name, for the table of kernels.
#pragma once

#include "analysis/explain/collectors/collector.hpp"
#include "trace/model/name_cache.hpp"

namespace opscope::analysis {

class KernelCollector : public Collector {
 public:
  using Collector::Collector;

  void end(const SpanEnd& event);
  void totals(const trace::Totals& totals, const NameTraits& traits, const Calls& calls);

 private:
  [[gnu::noinline]] Calls& row_of(const trace::Name& name, Activity activity);

  trace::NameCache<Calls*> rows_;
};

}  // namespace opscope::analysis

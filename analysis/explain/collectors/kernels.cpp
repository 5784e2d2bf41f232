#include "analysis/explain/collectors/kernels.hpp"

#include <utility>

#include "analysis/wording.hpp"

namespace opscope::analysis {
namespace {

constexpr size_t kMaxKernelNameBytes = 1024;

}  // namespace

void KernelCollector::end(const SpanEnd& event) {
  if (!is_on_device(event.activity()) || !event.ends_activity()) return;
  rows_.get(event.span.name, [&] { return &row_of(event.span.name, event.activity()); })->add(event.duration_ns());
}

void KernelCollector::totals(const trace::Totals& totals, const NameTraits& traits, const Calls& calls) {
  if (is_on_device(traits.activity)) row_of(totals.name, traits.activity).add(calls);
}

Calls& KernelCollector::row_of(const trace::Name& name, Activity activity) {
  std::pair key(shortened(name.text, kMaxKernelNameBytes), activity);
  if (stats_.kernels.size() >= kMaxNames && !stats_.kernels.contains(key)) key.first = kOtherNames;
  return stats_.kernels[key];
}

}  // namespace opscope::analysis

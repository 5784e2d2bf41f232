// Adds up the time of collectives by their kind, so that the advice about communication fits the job.
#pragma once

#include "analysis/explain/collectors/collector.hpp"
#include "analysis/wording.hpp"
#include "base/text.hpp"
#include "trace/model/name_cache.hpp"
#include "trace/names/scope_names.hpp"

namespace opscope::analysis {

class CollectiveCollector : public Collector {
 public:
  using Collector::Collector;

  void end(const SpanEnd& event) {
    stats_.collectives.has_backward |= event.traits.is_backward_node;
    const Activity activity = event.activity();
    if (activity == Activity::kDeviceCommunication || activity == Activity::kCommunication) add(event);
  }

 private:
  [[gnu::noinline]] void add(const SpanEnd& event) {
    const trace::Span& span = event.span;
    // NCCL runs an all-to-all as a kernel named SendRecv, so the collective's own name comes first.
    const CollectiveKind kind = span.details.collective != nullptr
                                    ? collective_kind_of(span.details.collective->name)
                                    : kinds_.get(span.name, [&] { return collective_kind_of(span.name.text); });
    auto& times_ns = is_on_device(event.activity()) ? stats_.collectives.on_device_ns : stats_.collectives.on_host_ns;
    if (!event.is_open_at_end) times_ns[static_cast<size_t>(kind)] += event.duration_ns();
    constexpr uint64_t kMinTensorBytes = 1024;
    if (kind != CollectiveKind::kAllReduce || is_on_device(event.activity())) return;
    if (span.details.collective != nullptr)
      is_small_ = span.details.collective->bytes > 0 && span.details.collective->bytes < kMinTensorBytes;
    if (!event.ends_activity() || !mentions(span.name.text, "c10d") || std::exchange(is_small_, false)) return;
    const trace::Name* outermost = event.self.outermost_operator;
    const bool is_backward = outermost != nullptr && trace::names_backward_node(outermost->text);
    ++(is_backward ? stats_.collectives.backward_all_reduces : stats_.collectives.forward_all_reduces);
  }

  trace::NameCache<CollectiveKind> kinds_;
  bool is_small_ = false;  // The size may be on a span inside the call.
};

}  // namespace opscope::analysis

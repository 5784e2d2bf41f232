// The leaves of Paddle's profiler dump, made from the model. Nearly all of their fields are required, so what is not
// known is written as 0. Plain functions: any thread may call them.
#pragma once

#include "exporters/output/protobuf.hpp"
#include "trace/model/events.hpp"

namespace opscope::exporters::paddle {

// Whose event it is, and the wall time of the trace's time zero.
struct Place {
  uint32_t pid;
  uint32_t tid;
  int64_t start_wall_ns;
};

ProtoMessage root_event();
ProtoMessage host_event(const Place& place, const trace::Span& span);
ProtoMessage runtime_event(const Place& place, const trace::Span& span, uint32_t correlation);
ProtoMessage device_event(const Place& place, const trace::Track& track, const trace::Span& span, uint32_t correlation);
ProtoMessage supplement_event(const Place& place, const trace::Span& span, std::string_view call_stack);
// Without its peaks, which add_peaks() gives once the allocations are in time order.
ProtoMessage memory_event(const Place& place, const trace::Allocation& allocation);
void add_peaks(ProtoMessage& memory_event, int64_t live_bytes, int64_t reserved_bytes);
ProtoMessage device_property(uint32_t device, const std::vector<trace::Argument>& properties);

}  // namespace opscope::exporters::paddle

// Builds the event messages of Paddle's profiler dump from spans and allocations. The schema requires nearly every
// field, so unknown values are written as 0.
#pragma once

#include "exporters/output/protobuf.hpp"
#include "trace/model/events.hpp"

namespace opscope::exporters::paddle {

// The process and thread of an event, and the wall time at which the trace starts.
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
// Leaves out the peak fields. add_peaks() appends them once the allocations are sorted by time.
ProtoMessage memory_event(const Place& place, const trace::Allocation& allocation);
void add_peaks(ProtoMessage& memory_event, int64_t live_bytes, int64_t reserved_bytes);
ProtoMessage device_property(uint32_t device, const std::vector<trace::Argument>& properties);

}  // namespace opscope::exporters::paddle

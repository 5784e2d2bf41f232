#include "trace/steps/device_times.hpp"

#include <algorithm>

namespace opscope::trace {

void DeviceTimes::add(const Track& track, const Span& work, Steps& steps) {
  Stream& stream = streams_[{track.device, track.stream}];
  const auto ns = static_cast<uint64_t>(work.end_ns - work.begin_ns);
  const Launch* launch = work.details.launch;
  if (launch == nullptr) {
    if (stream.launches > 0) return;
    // A stream runs its work in order. So if a launch follows, this work was launched before the trace began.
    stream.earlier_end_ns = std::max(stream.earlier_end_ns, work.end_ns);
    const size_t index = steps.owner_of(Turn::kAnyThread, work.begin_ns);
    if (index == Steps::kNone) return;
    if (stream.unlinked.empty() || stream.unlinked.back().step != index) stream.unlinked.push_back({index, 0});
    stream.unlinked.back().ns += ns;
    return;
  }
  ++stream.launches;
  const size_t index = steps.owner_of(launch->tid, launch->ns);
  if (index == Steps::kNone) {
    const bool is_earlier = steps.list.empty() || launch->ns < steps.list.front().host.from_ns;
    if (is_earlier) stream.earlier_end_ns = std::max(stream.earlier_end_ns, work.end_ns);
    steps.has_unowned_work |= steps.overlap && !is_earlier;
    return;
  }
  Step& step = steps.list[index];
  step.device_ns += ns;
  step.device_end_ns = std::max(step.device_end_ns, work.end_ns);
  if (stream.runs.empty() || stream.runs.back().step != index) stream.runs.push_back({index, work.begin_ns, 0});
  ++stream.runs.back().launches;
}

void DeviceTimes::finish(Steps& steps) {
  std::vector<Run> main_runs(steps.list.size(), {0, Window::kNoEnd, 0});
  const Stream* busiest = nullptr;
  for (const auto& [id, stream] : streams_) {
    if (stream.launches > (busiest != nullptr ? busiest->launches : 0)) busiest = &stream;
    for (const Run& run : stream.runs) {
      if (run.launches > main_runs[run.step].launches) main_runs[run.step] = run;
    }
    if (stream.launches > 0) continue;
    steps.unlinked.push_back({id.first, id.second});
    for (const Share& share : stream.unlinked) steps.list[share.step].device_ns += share.ns;
  }

  // Overlapping calls each wait for the device on their own, so that wait is a part of each.
  int64_t finished_ns = busiest != nullptr ? busiest->earlier_end_ns : 0;
  Step* previous = nullptr;
  for (size_t index = 0; index < steps.list.size(); ++index) {
    Step& step = steps.list[index];
    step.begin_ns = step.host.from_ns;
    if (!steps.overlap) step.begin_ns = std::max(step.begin_ns, std::min(finished_ns, main_runs[index].begin_ns));
    if (!steps.overlap && previous != nullptr) {
      step.begin_ns = std::max(step.begin_ns, previous->begin_ns);
      previous->end_ns = std::min(previous->end_ns, step.begin_ns);
    }
    finished_ns = step.end_ns = std::max({step.host.to_ns, step.device_end_ns, step.begin_ns});
    previous = &step;
  }
}

}  // namespace opscope::trace

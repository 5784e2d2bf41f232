#include "analysis/graph/stream_replay.hpp"

#include <algorithm>
#include <utility>

namespace opscope::analysis {
namespace {

// A device needs a moment to go from one kernel to the next, and longer to start one that has just been launched.
constexpr int64_t kKernelGapNs = 1'000;
constexpr int64_t kBusyLatencyNs = 5'000;
constexpr int64_t kIdleLatencyNs = 25'000;
// Work that starts late, and this soon after work on another stream has ended, is taken to have waited for it.
constexpr int64_t kStreamWakeNs = 50'000;
// By how much a device's times may be wrong, among its streams and against the host's.
constexpr int64_t kStreamSlackNs = 2'000;
constexpr int64_t kHostSlackNs = 20'000;

PathPart part_of_work(Activity activity) {
  if (activity == Activity::kDeviceCompute) return PathPart::kKernels;
  return activity == Activity::kDeviceCopy ? PathPart::kCopies : PathPart::kCommunication;
}

Tape<WorkItem>::Reader* earliest_lane(Stream& stream) {
  Tape<WorkItem>::Reader* earliest = nullptr;
  for (auto& lane : stream.lanes) {
    if (lane.peek() != nullptr && (earliest == nullptr || lane.peek()->begin_ns < earliest->peek()->begin_ns))
      earliest = &lane;
  }
  return earliest;
}

}  // namespace

const Finish* Stream::ended_by(int64_t ns) const {
  for (const auto& finish : last_ended) {
    if (finish != nullptr && finish->end->measured_ns <= ns) return finish.get();
  }
  return nullptr;
}

StreamReplay::StreamReplay(Stage& stage) : stage_(stage) {
  for (const StreamTape& tape : stage.timeline.streams) {
    Stream& stream = streams_.emplace_back(Stream{tape});
    for (const Tape<WorkItem>& lane : tape.lanes) stream.lanes.emplace_back(stage.timeline.store, lane);
    stream.is_unlinked = !stream.is_on_host() && !tape.has_launches;
  }
}

Stream* StreamReplay::stream_with(int64_t id) {
  const auto found = std::ranges::find(streams_, id, [](const Stream& stream) { return stream.tape.stream; });
  return found != streams_.end() ? &*found : nullptr;
}

Finishes StreamReplay::last_launched() const {
  Finishes all;
  for (const Stream& stream : streams_) {
    if (stream.last_launched != nullptr && !stream.is_on_host()) all.push_back(stream.last_launched);
  }
  return all;
}

const WorkItem* StreamReplay::next_item(Stream& stream) {
  auto* lane = earliest_lane(stream);
  return lane != nullptr ? lane->peek() : nullptr;
}

// Work whose launch is missing, on a stream that has launches, was launched before the trace began.
int64_t StreamReplay::launch_time(const Stream& stream, const WorkItem& item) {
  return item.tid == 0 && stream.tape.has_launches ? 0 : std::min(item.launch_ns, item.begin_ns);
}

void StreamReplay::launch(Stream& stream, const Launcher& launcher) {
  auto& lane = *earliest_lane(stream);
  WorkItem item = *lane.peek();
  lane.skip();
  if (stream.is_on_host()) item.track = launcher.track;
  const trace::Steps& steps = stage_.timeline.steps;
  const size_t step =
      launcher.at || stream.is_unlinked ? steps.owner_of(launcher.tid, item.launch_ns) : trace::Steps::kNone;
  stage_.steps.launch(step);
  const bool communicates = part_of_work(item.activity) == PathPart::kCommunication;
  Stream::Queued work{
      item,        stage_.timeline.places.work(launcher.place, item.name, item.activity, item.tags),
      launcher.at, std::exchange(stream.awaited, {}),
      0,           std::make_shared<Finish>(Finish{&stream, launcher.at ? item.launch_ns : 0, step, communicates})};
  work.exact_waits = work.awaited.size();
  if (!stream.is_on_host()) infer_waits(stream, launcher, work);
  stream.last_launched = work.finish;
  stream.queue.push_back(std::move(work));
}

// These are guesses, and after_awaited() drops each one that the trace contradicts.
void StreamReplay::infer_waits(const Stream& stream, const Launcher& launcher, Stream::Queued& work) const {
  // A call that made some stream wait was for the stream that the thread uses next.
  for (const auto& finish : launcher.awaited) {
    if (finish->stream != &stream) work.awaited.push_back(finish);
  }
  if (stage_.timeline.has_wait_calls) return;
  // Without such calls: a collective needs what its thread launched before, and a step needs earlier steps'
  // collectives.
  if (work.finish->communicates && launcher.stream != nullptr && launcher.stream != &stream)
    work.awaited.push_back(launcher.stream->last_launched);
  if (stream.last_launched == nullptr || stream.last_launched->step == work.finish->step) return;
  for (const auto& finish : last_launched()) {
    if (finish->communicates && finish->stream != &stream && finish->step < work.finish->step)
      work.awaited.push_back(finish);
  }
}

// A collective is ended early, so that a thread that goes on before its measured end still finds it ended. That happens
// if the host's clock runs ahead of the device's, or if the backend's thread is late in ending its span.
int64_t StreamReplay::next_time(const Stream& stream) {
  const int64_t early_ns = stream.is_on_host() ? kLateBackendNs : kHostSlackNs;
  if (const auto& work = stream.collective) return std::max(work->item.begin_ns, work->item.end_ns - early_ns);
  return stream.queue.empty() ? trace::Window::kNoEnd : stream.queue.front().item.begin_ns;
}

std::optional<uint64_t> StreamReplay::advance(Stream& stream) {
  if (stream.collective) {
    const uint64_t key = *meeting_of(*stream.collective);
    if (!stage_.meetings.is_complete(key)) return key;
    const Stream::Queued work = *std::exchange(stream.collective, std::nullopt);
    end(stream, work, later(work.begin, stage_.meetings.outcome_of(key).start_for(work.item.end_ns)));
    return std::nullopt;
  }
  Stream::Queued work = std::move(stream.queue.front());
  stream.queue.pop_front();
  const double kept = stage_.effects.removes(Change::Target::kQueued) ? 0 : 1;
  work.begin = stream.last_begin =
      stage_.extend(ready_for(stream, work), work.item.begin_ns, kept, PathPart::kQueued, work.place, work.item.track);
  stream.last_kept = stage_.effects.kept_at(work.place);
  if (work.finish->communicates) work.call = call_of(stream, work.item);
  if (const auto key = meeting_of(work)) {
    stage_.meetings.arrive(*key, work.begin, work.item.end_ns - work.item.begin_ns, stage_.effects.is_ignored());
    stream.collective = std::move(work);
  } else {
    end(stream, work, work.begin);
  }
  return std::nullopt;
}

Moment StreamReplay::ready_for(Stream& stream, const Stream::Queued& work) {
  const WorkItem& item = work.item;
  const auto delay = [&](const Moment& from, int64_t ns, double kept, PathPart part) {
    const int64_t to_ns = stream.is_on_host() ? from.measured_ns : from.measured_ns + ns;
    return stage_.extend(from, std::min(to_ns, item.begin_ns), kept, part, work.place, item.track);
  };
  std::optional<Moment> ready;
  if (const auto& before = stream.last_ended[0]) {
    // On one stream, work can begin before the previous work has ended, as in a CUDA graph.
    ready = before->end->measured_ns > item.begin_ns + kStreamSlackNs
                ? stage_.extend(stream.last_begin, item.begin_ns, stream.last_kept, PathPart::kKernels, work.place,
                                item.track)
                : delay(*before->end, kKernelGapNs, stage_.effects.removes(Change::Target::kQueued) ? 0 : 1,
                        PathPart::kQueued);
  }
  if (work.launched) {
    const bool was_busy = ready && ready->measured_ns >= work.launched->measured_ns;
    const Moment arrived =
        delay(*work.launched, was_busy ? kBusyLatencyNs : kIdleLatencyNs, 1, PathPart::kLaunchLatency);
    ready = ready ? later(*ready, arrived) : arrived;
  }
  return after_awaited(stream, work, ready.value_or(Moment{}.moved_to(item.begin_ns)));
}

Moment StreamReplay::after_awaited(const Stream& stream, const Stream::Queued& work, Moment ready) {
  const int64_t begin_ns = work.item.begin_ns;
  bool is_inferred = false;
  const auto wait_for = [&](const Finish& finish) {
    ready = later(ready, finish.end->moved_to(std::min(finish.end->measured_ns, begin_ns)));
  };
  for (size_t at = 0; at < work.awaited.size(); ++at) {
    // If the work had not ended yet, the wait was for earlier work on that stream.
    const Finish* finish = work.awaited[at].get();
    if (!finish->end || finish->end->measured_ns > begin_ns + kStreamSlackNs)
      finish = finish->stream->ended_by(begin_ns);
    if (finish == nullptr) continue;
    wait_for(*finish);
    is_inferred |= at >= work.exact_waits;
  }
  for (const Stream& other : streams_) {
    if (begin_ns - ready.measured_ns <= kStreamSlackNs || stream.is_on_host()) break;
    const Finish* finish =
        &other != &stream && !other.is_on_host() ? other.ended_by(begin_ns + kStreamSlackNs) : nullptr;
    if (finish == nullptr || finish->launch_ns > work.item.launch_ns ||
        finish->end->measured_ns <= std::max(ready.measured_ns, begin_ns - kStreamWakeNs)) {
      continue;
    }
    wait_for(*finish);
    is_inferred = true;
  }
  if (is_inferred && stage_.observed != nullptr && stage_.steps.is_steady(work.finish->step))
    ++stage_.observed->inferred_stream_waits;
  return ready;
}

const trace::CollectiveCall* StreamReplay::call_of(const Stream& stream, const WorkItem& item) const {
  const auto& calls = stage_.timeline.collectives.calls;
  for (auto call = std::ranges::lower_bound(calls, item.begin_ns, {}, &trace::CollectiveCall::begin_ns);
       call != calls.end() && call->begin_ns == item.begin_ns; ++call) {
    if (call->is_finished() && call->end_ns == item.end_ns && call->on_device != stream.is_on_host()) return &*call;
  }
  return nullptr;
}

std::optional<uint64_t> StreamReplay::meeting_of(const Stream::Queued& work) const {
  const trace::CollectiveLog& log = stage_.timeline.collectives;
  if (work.call == nullptr || !trace::synchronises(log.names[work.call->name])) return std::nullopt;
  return log.key_of(*work.call);
}

// `start` is the work's begin or, for a collective, the moment at which all ranks had begun it.
void StreamReplay::end(Stream& stream, const Stream::Queued& work, const Moment& start) {
  const WorkItem& item = work.item;
  Finish& finish = *work.finish;
  finish.end = stage_.extend(start, item.end_ns, stream.last_kept, part_of_work(item.activity), work.place, item.track);
  if (const auto& before = stream.last_ended[0];
      before != nullptr && before->end->measured_ns > item.begin_ns + kStreamSlackNs)
    finish.end = later(*finish.end, *before->end);
  stream.last_ended = {work.finish, stream.last_ended[0]};
  const bool precedes_steps = finish.step == trace::Steps::kNone && !stream.is_unlinked &&
                              finish.launch_ns < stage_.timeline.steps.list.front().host.from_ns;
  stage_.steps.end_work(finish.step, *finish.end, precedes_steps);

  Observed* observed = stage_.observed;
  if (observed == nullptr || !stage_.steps.is_steady(finish.step)) return;
  const int64_t length_ns = item.end_ns - item.begin_ns;
  stage_.observe(work.place, length_ns);
  if (!stream.is_on_host()) observed->work_ns += static_cast<double>(length_ns);
  if (stream.is_unlinked) observed->unlinked_work_ns += static_cast<double>(length_ns);
  if (!finish.communicates) return;
  const trace::CollectiveLog& log = stage_.timeline.collectives;
  CollectiveTotals& totals =
      work.call != nullptr ? observed->collectives[{log.names[work.call->name], log.groups[work.call->group].size}]
                           : observed->collectives[{short_kernel_name(stage_.timeline.places.text(item.name)), 0}];
  ++totals.calls;
  totals.bytes += work.call != nullptr ? work.call->bytes : 0;
  totals.total_ns += static_cast<uint64_t>(length_ns);
  totals.transfer_ns += static_cast<uint64_t>(item.end_ns - start.measured_ns);
}

}  // namespace opscope::analysis

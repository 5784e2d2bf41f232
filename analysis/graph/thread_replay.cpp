#include "analysis/graph/thread_replay.hpp"

#include <algorithm>
#include <utility>

namespace opscope::analysis {
namespace {

using Target = Change::Target;

constexpr int64_t kSlowDeviceCallNs = 20'000;
// A device's queue holds about a thousand launches. When it is full, a launch waits for a kernel to end.
constexpr size_t kFullQueue = 400;
constexpr size_t kMaxEvents = 4096;
// How soon a thread goes on after the end of what it waited for, if nothing else shows that it waited.
constexpr int64_t kDeviceWakeNs = 300'000;
constexpr int64_t kThreadWakeNs = 1'000'000;

PathPart part_of_host_time(const Place& place) {
  switch (place.activity) {
    case Activity::kDataLoading:
      return PathPart::kDataLoading;
    case Activity::kCompilation:
      return PathPart::kCompilation;
    case Activity::kAllocation:
      return PathPart::kAllocation;
    case Activity::kCommunication:
      return PathPart::kCommunication;
    case Activity::kNothing:
      return PathPart::kOutsideOperators;
    default:
      return PathPart::kOperators;
  }
}

void join(std::optional<Moment>& all, const std::optional<Moment>& more) {
  if (more) all = all ? later(*all, *more) : more;
}

}  // namespace

ThreadReplay::ThreadReplay(Stage& stage, StreamReplay& streams)
    : stage_(stage),
      streams_(streams),
      steady_(stage.timeline.steady_window()),
      is_bound_by_workers_(is_bound_by_workers(stage.timeline)) {
  const Timeline& timeline = stage.timeline;
  for (const ThreadTape& tape : timeline.threads) {
    by_tid_[tape.tid] =
        &threads_.emplace_back(ReplayedThread{tape, {timeline.store, tape.pieces}, {timeline.store, tape.requests}});
  }
  ReplayedThread* main = &*std::ranges::max_element(threads_, {}, [](const ReplayedThread& thread) {
    return std::pair(thread.tape.has_step_spans, thread.tape.forward_ns);
  });
  communicator_ = main;
  auto edges = plan_edges(stage, main->tape.tid);
  for (ReplayedThread& thread : threads_) {
    if (by_tid_[thread.tape.tid] == &thread) thread.edges = std::move(edges[thread.tape.tid]);
    thread.runs_steps = &thread == main || std::ranges::count(thread.edges, Edge::Kind::kStep, &Edge::kind) > 0;
    thread.runs_backward = &thread != main && thread.tape.backward_ns / 4 > thread.tape.forward_ns;
    thread.runs_collectives = !thread.runs_steps && !thread.runs_backward &&
                              thread.tape.backend_ns > thread.tape.forward_ns &&
                              streams.stream_with(StreamTape::kHostCollectives) != nullptr;
    next_stop(thread);
  }
}

// Without the workers' samples, frequent waits show it.
bool ThreadReplay::is_bound_by_workers(const Timeline& timeline) {
  const trace::Window steady = timeline.steady_window();
  if (timeline.loader_waits == 0 || timeline.loader_waits * 16 < timeline.loader_calls) return false;
  return timeline.workers.count > 0 ? timeline.workers.busy_share >= 0.7
                                    : timeline.loader_wait_ns >= (steady.to_ns - steady.from_ns) / 10;
}

void ThreadReplay::cross(ReplayedThread& thread, const Edge& edge) {
  if (edge.kind == Edge::Kind::kStep)
    return edge.begins ? stage_.steps.begin_on_host(edge.index, thread.at)
                       : stage_.steps.end_on_host(edge.index, thread.at);
  if (edge.kind == Edge::Kind::kTurn) {
    if (!edge.begins) stage_.steps.add_turn(edge.index, thread.turn_begin, thread.at);
    thread.turn_begin = thread.at;
    return;
  }
  std::vector<size_t>& open = thread.open_scopes;
  if (edge.begins) {
    open.push_back(edge.index);
  } else {
    open.erase(std::ranges::find(open, edge.index));
  }
  thread.kept_in_scopes = 1;
  for (size_t change = 0; change < stage_.effects.changes().size(); ++change)
    thread.kept_in_scopes *= std::ranges::count(open, change) > 0 ? stage_.effects.changes()[change].kept : 1;
}

void ThreadReplay::next_stop(ReplayedThread& thread) {
  for (; !thread.edges.empty() && thread.edges.back().ns <= thread.at.measured_ns; thread.edges.pop_back())
    cross(thread, thread.edges.back());
  if (thread.at.measured_ns == thread.piece_end_ns) {
    const Piece* next = thread.pieces.peek();
    if (next == nullptr) {
      thread.stop_ns = trace::Window::kNoEnd;
      return;
    }
    thread.piece = *next;
    thread.pieces.skip();
    thread.piece_end_ns += static_cast<int64_t>(thread.piece.length_ns);
    const Place& place = stage_.timeline.places[thread.piece.place];
    thread.blocked_since.reset();
    if (thread.piece.launches) thread.launching_place = thread.piece.place;
    if (place.activity == Activity::kCommunication && place.has(Place::kInOperator)) communicator_ = &thread;
    if (thread.piece.length_ns >= kPossibleWaitNs && !place.has(Place::kNative) && !thread.runs_collectives) {
      std::shift_right(pauses_.begin(), pauses_.end(), 1);
      pauses_.front() = {&thread, thread.at};
      const bool is_unborn = thread.at.measured_ns == 0 && !thread.runs_steps;
      if (threads_.size() > 1 && (is_unborn || blocked_share(thread.piece.place) >= 0.5))
        thread.blocked_since = thread.at;
    }
  }
  thread.stop_ns = thread.edges.empty() ? thread.piece_end_ns : std::min(thread.piece_end_ns, thread.edges.back().ns);
}

void ThreadReplay::run(ReplayedThread& thread, int64_t until_ns) {
  do {
    advance(thread);
    if (thread.at.measured_ns == thread.piece_end_ns) run_plain_pieces(thread, until_ns);
    next_stop(thread);
  } while (thread.stop_ns < until_ns);
}

// Nearly all pieces are too short to be waits. This does for them what advance() does, in a tight loop.
[[gnu::flatten]] void ThreadReplay::run_plain_pieces(ReplayedThread& thread, int64_t until_ns) {
  if (!thread.edges.empty()) until_ns = std::min(until_ns, thread.edges.back().ns);
  const Stage& stage = stage_;
  auto [measured_ns, replayed_ns, node] = thread.at;
  for (const Piece* piece = nullptr; (piece = thread.pieces.peek()) != nullptr; thread.pieces.skip()) {
    const auto length_ns = static_cast<int64_t>(piece->length_ns);
    const PlaceId id = piece->place;
    const Place& place = stage.timeline.places[id];
    if (length_ns >= kSlowDeviceCallNs || measured_ns + length_ns >= until_ns || piece->has_call || piece->launches ||
        place.activity == Activity::kSync || place.activity == Activity::kCommunication) {
      break;
    }
    if (stage.observed != nullptr && steady_.holds(measured_ns)) stage.observe(id, length_ns);
    const double kept_ns = static_cast<double>(length_ns) * thread.kept_in_scopes *
                           stage_.effects.kept_at(id, piece->is_issuing ? kIssuing : 0);
    measured_ns += length_ns;
    replayed_ns += kept_ns;
    if (stage.log == nullptr || kept_ns == 0) continue;
    node = stage.log->add(stage.process, {node, kept_ns, measured_ns, thread.tape.track,
                                          PathNode::slot_of(id, part_of_host_time(place))});
  }
  thread.at = {measured_ns, replayed_ns, node};
  thread.piece_end_ns = measured_ns;
}

[[gnu::flatten]] void ThreadReplay::advance(ReplayedThread& thread) {
  if (&thread != current_ && !thread.runs_collectives) previous_ = std::exchange(current_, &thread);
  const Place& place = stage_.timeline.places[thread.piece.place];
  const int64_t length_ns = thread.stop_ns - thread.at.measured_ns;
  const bool may_wait = thread.piece.has_call || place.activity == Activity::kSync ||
                        length_ns >= (place.has(Place::kDeviceCall) ? kSlowDeviceCallNs : kPossibleWaitNs);
  thread.at = may_wait ? after_pause(thread, place) : work(thread, thread.at, thread.stop_ns, 0);
}

Moment ThreadReplay::work(const ReplayedThread& thread, const Moment& from, int64_t to_ns, uint8_t use) {
  const PlaceId id = thread.piece.place;
  if (stage_.observed != nullptr && to_ns == thread.stop_ns && steady_.holds(from.measured_ns))
    stage_.observe(id, to_ns - from.measured_ns);
  return stage_.extend(
      from, to_ns, thread.kept_in_scopes * stage_.effects.kept_at(id, use | (thread.piece.is_issuing ? kIssuing : 0)),
      part_of_host_time(stage_.timeline.places[id]), id, thread.tape.track);
}

[[gnu::noinline]] Moment ThreadReplay::after_pause(ReplayedThread& thread, const Place& place) {
  const int64_t end_ns = thread.stop_ns;
  const bool is_steady = stage_.observed != nullptr && steady_.holds(end_ns);
  std::optional<Moment> awaited;
  if (thread.piece.has_call && end_ns == thread.piece_end_ns) {
    awaited = serve_request(thread, *thread.requests.peek());
    thread.requests.skip();
  }
  if (!awaited && (awaited = hidden_device_wait(thread, place)) && is_steady) ++stage_.observed->inferred_device_waits;
  const bool is_removed = place.activity == Activity::kAllocation
                              ? stage_.effects.removes(Target::kAllocation)
                              : !place.has(Place::kLaunchCall) && stage_.effects.removes(Target::kBlockingSync);
  if (awaited && is_removed) awaited = Moment{awaited->measured_ns, 0};

  if (place.has(Place::kWaitsForWorkers) && is_bound_by_workers_ && thread.piece.length_ns >= kLoaderWaitNs)
    return batch_awaited(thread);
  if (!place.has(Place::kNative) && end_ns - thread.at.measured_ns >= kPossibleWaitNs) {
    std::optional<Moment> on_host = collective_awaited(thread, place);
    if (!on_host && (on_host = thread_awaited(thread)) && is_steady) ++stage_.observed->thread_waits;
    if (on_host && stage_.effects.removes_wait_at(thread.piece.place)) on_host = Moment{on_host->measured_ns, 0};
    join(awaited, on_host);
  }
  const uint8_t use = awaited ? kAfterWait : 0;
  Moment at = awaited ? later(thread.at, awaited->moved_to(std::min(awaited->measured_ns, end_ns))) : thread.at;

  const std::vector<trace::Window>& collections = stage_.timeline.collections;
  for (auto collection = std::ranges::lower_bound(collections, at.measured_ns, {}, &trace::Window::from_ns);
       !place.has(Place::kNative) && collection != collections.end() && collection->to_ns <= end_ns; ++collection) {
    at = stage_.extend(
        work(thread, at, collection->from_ns, use), collection->to_ns,
        stage_.effects.removes(Target::kGarbageCollection) ? 0 : stage_.effects.kept_at(thread.piece.place, use),
        PathPart::kGarbageCollection, thread.piece.place, thread.tape.track);
  }
  return work(thread, at, end_ns, use);
}

std::optional<Moment> ThreadReplay::serve_request(ReplayedThread& thread, const DeviceRequest& request) {
  using Kind = DeviceRequest::Kind;
  if (request.kind == Kind::kRecordEvent) {
    if (stage_.timeline.names_events) events_[request.event] = streams_.last_launched();
    if (events_.size() > kMaxEvents) events_.erase(events_.begin());
    return std::nullopt;
  }
  Finishes recorded;
  if (const auto event = events_.find(request.event);
      event != events_.end() && request.event_stream != DeviceRequest::kUnknown) {
    std::ranges::copy_if(event->second, std::back_inserter(recorded),
                         [&](const auto& finish) { return finish->stream->tape.stream == request.event_stream; });
  }
  Stream* stream = streams_.stream_with(request.stream);
  if (request.kind == Kind::kMakeStreamWait) {
    if (request.stream == DeviceRequest::kUnknown || request.event_stream == DeviceRequest::kUnknown) {
      thread.awaited = streams_.last_launched();
    } else if (stream != nullptr) {
      stream->awaited.insert(stream->awaited.end(), recorded.begin(), recorded.end());
    }
    return std::nullopt;
  }
  if (!recorded.empty() && recorded.front()->end) return recorded.front()->end;
  return device_awaited(thread, stream, request.kind == Kind::kWaitForDevice);
}

// If the stream is unknown, it is the one that the thread used last, and any whose work ended during the wait.
std::optional<Moment> ThreadReplay::device_awaited(const ReplayedThread& thread, const Stream* stream,
                                                   bool whole_device) const {
  // The events tracer's clock is less exact than CUPTI's.
  const int64_t by_ns = thread.stop_ns + (stage_.timeline.has_device_calls ? 20'000 : 200'000);
  std::optional<Moment> own;
  std::optional<Moment> latest;
  for (const Stream& each : streams_.streams()) {
    const Finish* finish = each.is_on_host() ? nullptr : each.ended_by(by_ns);
    if (finish == nullptr) continue;
    if (whole_device || &each == (stream != nullptr ? stream : thread.stream)) join(own, finish->end);
    if (finish->end->measured_ns > latest.value_or(thread.at).measured_ns) latest = finish->end;
  }
  if (stream == nullptr && (!own || !latest || latest->measured_ns > own->measured_ns + kDeviceWakeNs / 10))
    join(own, latest);
  return own;
}

// Some calls wait without saying so: a launch into a full queue, cudaFree, a copy from pageable memory. And the events
// tracer records no calls at all.
std::optional<Moment> ThreadReplay::hidden_device_wait(const ReplayedThread& thread, const Place& place) const {
  const Timeline& timeline = stage_.timeline;
  if (!timeline.has_device_work) return std::nullopt;
  if (!timeline.has_device_calls && place.activity == Activity::kSync) return device_awaited(thread, nullptr, false);
  if (timeline.has_device_calls != place.has(Place::kDeviceCall) ||
      thread.stop_ns - thread.at.measured_ns < kSlowDeviceCallNs)
    return std::nullopt;
  const std::optional<Moment> ended = device_awaited(thread, nullptr, false);
  if (!ended || ended->measured_ns <= thread.at.measured_ns) return std::nullopt;
  bool is_full = false;
  bool is_drained = false;
  for (const Stream& stream : streams_.streams()) {
    is_full |= stream.queue.size() >= kFullQueue;
    const auto& last = stream.last_launched;
    is_drained |= last != nullptr && last->end && last->end->measured_ns == ended->measured_ns &&
                  (timeline.has_device_calls || last->launch_ns < thread.at.measured_ns);
  }
  if (is_full && timeline.has_device_calls) return ended;
  const bool is_prompt =
      thread.stop_ns - ended->measured_ns <= std::min(kDeviceWakeNs, ended->measured_ns - thread.at.measured_ns);
  return is_drained && is_prompt && !place.has(Place::kLaunchCall) ? ended : std::nullopt;
}

double ThreadReplay::blocked_share(PlaceId place) {
  const auto [known, is_new] = blocked_shares_.try_emplace(place);
  if (is_new) {
    known->second =
        share_of(stage_.timeline.places.samples_at(place), false,
                 [](trace::StackId, trace::ThreadState state) { return state == trace::ThreadState::kWaitingForLock; });
  }
  return known->second;
}

// A collective that ended during a pause was waited for, if the thread went on promptly or was seen to be blocked.
std::optional<Moment> ThreadReplay::collective_awaited(const ReplayedThread& thread, const Place& place) {
  const Stream* stream = streams_.stream_with(StreamTape::kHostCollectives);
  if (stream == nullptr || (!thread.runs_steps && &thread != communicator_)) return std::nullopt;
  const auto ended_in_pause = [&](int64_t slack_ns) {
    const Finish* last = stream->ended_by(thread.stop_ns + slack_ns);
    return last != nullptr && last->end->measured_ns > thread.at.measured_ns && last->launch_ns < thread.stop_ns
               ? last
               : nullptr;
  };
  // The backend wakes the thread before it ends its span, and the thread may then take the backend's core.
  const Finish* finish = ended_in_pause(0);
  if (finish == nullptr)
    finish = ended_in_pause(blocked_share(thread.piece.place) >= 0.5 ? kLateBackendNs : kThreadWakeNs);
  if (finish == nullptr) return std::nullopt;
  const auto length_ns = static_cast<double>(thread.stop_ns - thread.at.measured_ns);
  const double waited = static_cast<double>(finish->end->measured_ns - thread.at.measured_ns) / length_ns;
  const bool is_prompt = thread.stop_ns - finish->end->measured_ns <= kThreadWakeNs && waited >= 0.5;
  const bool is_known =
      stage_.timeline.places.samples_at(thread.piece.place) != nullptr && stage_.timeline.samples.are_estimates;
  const bool was_blocked = is_known ? blocked_share(thread.piece.place) >= std::min(waited, 1.0) / 4 : is_prompt;
  return was_blocked || place.activity == Activity::kCommunication ? finish->end : std::nullopt;
}

// The step's thread and autograd's always take turns. Other threads wait for each other only if they were seen blocked.
// Threads that are woken together, as in a pool, do not wait for each other, so a step's thread is the likelier cause.
const ThreadReplay::Pause* ThreadReplay::pause_awaited(const ReplayedThread& thread, bool is_blocked) const {
  const Pause* latest = nullptr;
  for (const Pause& pause : pauses_) {
    const ReplayedThread* other = pause.thread;
    if (other == nullptr || pause.begin.measured_ns <= thread.at.measured_ns) break;
    if (other == &thread) continue;
    const bool take_turns = (thread.runs_backward && other->runs_steps) || (thread.runs_steps && other->runs_backward);
    const bool still_pauses =
        other->piece_end_ns - static_cast<int64_t>(other->piece.length_ns) == pause.begin.measured_ns;
    if (take_turns && still_pauses) return &pause;
    if (!is_blocked || thread.stop_ns - pause.begin.measured_ns > kThreadWakeNs) continue;
    if (latest == nullptr || (other->runs_steps && !latest->thread->runs_steps)) latest = &pause;
  }
  return latest;
}

// A thread that has handed work to several others waits for all that have finished, and not just for the last.
std::optional<Moment> ThreadReplay::thread_awaited(ReplayedThread& thread) {
  constexpr size_t kMaxHelpers = 256;
  const bool is_blocked = thread.blocked_since.has_value();
  std::optional<Moment> awaited;
  if (const Pause* pause = pause_awaited(thread, is_blocked)) {
    awaited = pause->begin;
    if (is_blocked && pause->thread->helpers.size() < kMaxHelpers) pause->thread->helpers.push_back(&thread);
  } else if (is_blocked && previous_ != nullptr && previous_->at.measured_ns > thread.at.measured_ns &&
             thread.stop_ns - previous_->at.measured_ns <= kThreadWakeNs) {
    awaited = previous_->at;
  }
  if (!awaited) return awaited;
  for (const ReplayedThread* helper : std::exchange(thread.helpers, {})) {
    if (is_blocked && helper->blocked_since && helper->blocked_since->measured_ns > thread.at.measured_ns)
      join(awaited, helper->blocked_since);
  }
  return awaited;
}

// Workers that are always busy deliver at their own pace, whatever the job does meanwhile.
Moment ThreadReplay::batch_awaited(const ReplayedThread& thread) {
  if (stage_.effects.removes(Target::kDataLoading)) return {thread.stop_ns, thread.at.replayed_ns, thread.at.node};
  const Workers& workers = stage_.timeline.workers;
  const double kept = 1 - std::min(workers.busy_share, 1.0) * (1 - stage_.effects.kept_in_workers());
  last_batch_ = stage_.extend(last_batch_.value_or(thread.at), thread.stop_ns, kept, PathPart::kWorkers,
                              Places::kOutside, thread.tape.track);
  return later(thread.at, *last_batch_);
}

Launcher ThreadReplay::launcher_of(Stream& stream, const WorkItem& item) {
  const auto found = by_tid_.find(item.tid);
  if (!stream.is_on_host() && (item.tid == 0 || found == by_tid_.end())) return {};
  ReplayedThread& thread = stream.is_on_host() ? *communicator_ : *found->second;
  const Place& place = stage_.timeline.places[thread.piece.place];
  // A launch takes effect when its call ends, unless the work begins sooner. A call that waits has launched at once.
  const bool at_end = place.has(Place::kDeviceCall) && !thread.piece.has_call && thread.piece.launches;
  const int64_t ns = std::min({at_end ? thread.stop_ns : item.launch_ns, item.begin_ns, thread.stop_ns});
  const PlaceId id = thread.piece.place;
  const bool may_be_blocked = stream.queue.size() >= kFullQueue;
  const Moment at = stage_.extend(
      thread.at, ns,
      may_be_blocked ? 0 : thread.kept_in_scopes * stage_.effects.kept_at(id, thread.piece.is_issuing ? kIssuing : 0),
      part_of_host_time(place), id, thread.tape.track);
  if (stream.is_on_host()) return {at, Places::kOutside, thread.tape.tid, thread.tape.track};
  return {at,
          thread.launching_place,
          item.tid,
          thread.tape.track,
          std::exchange(thread.awaited, {}),
          std::exchange(thread.stream, &stream)};
}

}  // namespace opscope::analysis

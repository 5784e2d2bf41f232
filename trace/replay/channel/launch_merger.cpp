#include "trace/replay/channel/launch_merger.hpp"

#include <algorithm>

namespace opscope::trace {

LaunchMerger::LaunchMerger(Replay& replay, ChannelReader& channel, ChannelSpans& spans)
    : Filter(replay.sink), replay_(replay), spans_(spans), launched_(channel.span_count() + 1) {
  for (const uint32_t tid : channel.tids()) threads_.emplace(tid, Thread{{channel, tid}});
}

void LaunchMerger::track(const Track& track) {
  Filter::track(track);
  const auto thread = threads_.find(track.tid);
  if (thread == threads_.end() || track.lane != 0) return;
  end_calls(thread->second, Window::kNoEnd);  // These belong to an earlier thread that had this id.
  thread->second.track = track;
}

void LaunchMerger::end_calls(Thread& thread, int64_t by_ns) {
  for (; !thread.calls.empty() && thread.calls.back()->end_ns <= by_ns; thread.calls.pop_back()) {
    const OpenChannelSpan& call = *thread.calls.back();
    if (thread.calls.size() == 1) {
      thread.outermost_call.send(replay_.sink, *thread.track, call.begin_ns, call.end_ns, call.details.correlation);
    }
    spans_.end(*thread.track, call);
  }
}

// A call always ends inside its operator. If it seems to end later, that is an error of its clock, so it is shortened.
void LaunchMerger::cut_calls(Thread& thread, int64_t at_ns) {
  for (const auto& call : thread.calls) call->end_ns = std::min(call->end_ns, at_ns);
  end_calls(thread, at_ns);
}

void LaunchMerger::begin_call(Thread& thread, const ChannelSpan& span) {
  end_calls(thread, span.begin_ns);
  auto call = spans_.open(span, false);
  if (thread.calls.empty()) {
    thread.outermost_call = DeviceCall(spans_.role_of(*call));
  } else {
    call->end_ns = std::min(call->end_ns, thread.calls.back()->end_ns);
  }
  spans_.begin(*thread.track, *thread.calls.emplace_back(std::move(call)));
}

void LaunchMerger::send_launch(Thread& thread, const ChannelSpan& work) {
  end_calls(thread, work.launch_ns - 1);
  if (thread.depth == 0 && thread.calls.empty()) return;
  launched_[work.ordinal] = true;
  Filter::launch(*thread.track, work.launch());
  if (!DeviceCall::needs(work.category())) return;
  if (!thread.calls.empty()) return spans_.add_to_call(work, thread.outermost_call);
  DeviceCall unrecorded;
  spans_.add_to_call(work, unrecorded);
  unrecorded.send(replay_.sink, *thread.track, work.launch_ns, work.launch_ns, 0);
}

void LaunchMerger::catch_up(Thread& thread, int64_t ns) {
  while (thread.stream.next_ns() < ns) {
    const ChannelSpan span = thread.stream.take();
    if (span.is_call()) {
      begin_call(thread, span);
    } else {
      send_launch(thread, span);
    }
  }
}

LaunchMerger::Thread* LaunchMerger::catch_up(const Track& track, int64_t ns) {
  const auto found = threads_.find(track.tid);
  if (found == threads_.end() || track.lane != 0) return nullptr;
  catch_up(found->second, ns);
  return &found->second;
}

void LaunchMerger::begin(const Track& track, const Name& name, int64_t begin_ns, const Details& details) {
  if (Thread* thread = catch_up(track, begin_ns)) {
    cut_calls(*thread, begin_ns);
    ++thread->depth;
  }
  Filter::begin(track, name, begin_ns, details);
}

void LaunchMerger::end(const Track& track, const Span& span) {
  if (Thread* thread = catch_up(track, span.end_ns + 1)) {
    cut_calls(*thread, span.end_ns);
    --thread->depth;
  }
  Filter::end(track, span);
}

void LaunchMerger::allocation(const Track& track, const Allocation& allocation) {
  if (Thread* thread = catch_up(track, allocation.ns)) end_calls(*thread, allocation.ns);
  Filter::allocation(track, allocation);
}

std::vector<bool> LaunchMerger::finish() {
  for (auto& [tid, thread] : threads_) {
    if (!thread.track) {
      Filter::track(thread.track.emplace(Track{replay_.tracks++, tid, 0, "thread"}));
      ++replay_.file_info.threads;
    }
    catch_up(thread, Window::kNoEnd);
    end_calls(thread, Window::kNoEnd);
  }
  return std::move(launched_);
}

}  // namespace opscope::trace

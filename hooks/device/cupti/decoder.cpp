#include "hooks/device/cupti/decoder.hpp"

#include <limits>
#include <utility>

#include "recording/write/thread_names.hpp"

namespace opscope::hooks::cupti {
namespace {

constexpr size_t kMaxWaiting = 1 << 15;
constexpr uint64_t kMaxUntimedInARow = 1000;
constexpr int64_t kMaxWaitForCallNs = 5'000'000'000;
// A wait is held back this long, because its event's record may be in another thread's buffer, which arrives with the
// next flush.
constexpr int64_t kEventDelayNs = 300'000'000;

}  // namespace

Decoder::Decoder(const Plan& plan, ClockSource clock)
    : plan_(plan), own_tid_(recording::current_tid()), clock_(clock), spans_(plan.library.driver, plan.ids_used) {}

void Decoder::read(std::span<const Buffer> buffers, bool is_last) {
  now_ns_ = recording::monotonic_ns();
  is_last_ = is_last;
  if (!clock_.read() && (has_seen_work_ || !buffers.empty())) {
    plan_.warnings->add("the system clock was changed, so device work around that moment may be missing or misplaced");
  }
  spans_.read_clock();
  for (const Buffer& buffer : buffers) {
    buffer.for_each_record(plan_.library, [&](Kind kind, const void* record) { remember(kind, record); });
    buffer.for_each_record(plan_.library, [&](Kind kind, const void* record) { take(kind, record); });
    // When a queue is too long, half of it is written out, so that the cost per record stays constant.
    for (auto* queue : {&waiting_work_, &waiting_syncs_}) {
      if (queue->size() <= kMaxWaiting) continue;
      for (; queue->size() > kMaxWaiting / 2; queue->pop_front()) try_write(queue->front(), true);
    }
  }
  for (auto* queue : {&waiting_work_, &waiting_syncs_}) {
    std::erase_if(*queue, [&](const Waiting& waiting) { return try_write(waiting, is_last); });
  }
}

template <typename Record>
Record Decoder::read_timed(const void* bytes) const {
  auto record = read_record<Record>(bytes);
  for (uint64_t* time : {&record.begin, &record.end}) *time = clock_.to_ticks(*time);
  if constexpr (std::is_same_v<Record, KernelRecord>) {
    for (uint64_t* time : {&record.queued, &record.submitted}) *time = clock_.to_ticks(*time);
  }
  return record;
}

// Graph launches get their own table if their ids cannot be trusted. A wrong id then cannot join a graph's work to
// another kind of call, or other work to a graph's launch.
Decoder::Origins& Decoder::origins_of(bool graphs) {
  return graphs && !plan_.library.keeps_graph_ids() ? graph_origins_ : origins_;
}

void Decoder::warn_of_graph_ids() const {
  plan_.warnings->add(
      "a replayed graph's work may be charged to the wrong launch, or to none: before CUDA 13.1 Update 1, CUPTI is "
      "reliable for graph launches only in a process's first profile, until the first pause");
}

// Warns if many records in a row have no times. The last flush does not count, because it also returns work that simply
// did not finish.
void Decoder::note_timing(bool is_timed) {
  untimed_in_a_row_ = is_timed || is_last_ ? 0 : untimed_in_a_row_ + 1;
  if (untimed_in_a_row_ != kMaxUntimedInARow) return;
  plan_.warnings->add_gap("CUPTI stopped timing the GPU's work, as it can in a long run of graphs; record fewer steps");
}

const CallType* Decoder::type_of(const CallRecord& call) const {
  const auto& types = plan_.calls.recorded;
  const auto found = types.find({call.kind == Kind::kRuntimeCall ? Domain::kRuntime : Domain::kDriver, call.id});
  return found != types.end() ? &found->second : nullptr;
}

void Decoder::remember(Kind kind, const void* record) {
  if (kind == Kind::kRuntimeCall || kind == Kind::kDriverCall) {
    remember(read_timed<CallRecord>(record));
  } else if (kind == Kind::kEvent) {
    const auto event = read_record<EventRecord>(record);
    event_streams_.put({event.context, event.event, event.correlation}, event.stream);
  } else if (kind == Kind::kContext) {
    const auto context = read_record<ContextRecord>(record);
    context_devices_.put(context.context, context.device);
  }
}

// A driver call inside a runtime call has the same correlation id. The runtime call is the one that is kept.
void Decoder::remember(const CallRecord& call) {
  const CallType* type = type_of(call);
  if (type == nullptr || !spans_.is_timed(call.begin, call.end)) return;
  Origins& origins = origins_of(type->role == CallType::Role::kGraphLaunch);
  const CallRecord* known = origins.find(call.correlation);
  const bool is_inside = known != nullptr && known->kind == Kind::kRuntimeCall && known->tid == call.tid &&
                         known->begin <= call.begin && call.end <= known->end;
  if (!is_inside) origins.put(call.correlation, call);
}

void Decoder::take(Kind kind, const void* record) {
  switch (kind) {
    case Kind::kRuntimeCall:
    case Kind::kDriverCall:
      return take(read_timed<CallRecord>(record));
    case Kind::kKernel:
      return take_work(read_timed<KernelRecord>(record));
    case Kind::kCopy:
      return take_work(read_timed<CopyRecord>(record));
    case Kind::kPeerCopy:
      return take_work(read_timed<PeerCopyRecord>(record));
    case Kind::kMemset:
      return take_work(read_timed<MemsetRecord>(record));
    case Kind::kSync:
      return take_work(read_timed<SyncRecord>(record));
    case Kind::kOverhead:
      if (const auto overhead = read_timed<OverheadRecord>(record); spans_.is_timed(overhead.begin, overhead.end)) {
        spans_.write(overhead);
      }
      return;
    default:
      return;
  }
}

void Decoder::take(const CallRecord& call) {
  const CallType* type = type_of(call);
  has_seen_own_call_ |= call.tid == own_tid_;
  if (type == nullptr || call.tid == own_tid_ || type->name == kOwnCall) return;
  if (!spans_.is_timed(call.begin, call.end)) return tracks::count_lost(1);
  using Role = CallType::Role;
  const CallRecord* outer = origins_of(type->role == Role::kGraphLaunch).find(call.correlation);
  if (call.kind == Kind::kDriverCall && outer != nullptr && outer->kind == Kind::kRuntimeCall) return;

  if (type->role == Role::kBeginCapture && call.result == 0) captures_.note(call.begin, true);
  if (type->role == Role::kEndCapture) captures_.note(call.end, false);
  has_seen_capture_ |= type->role == Role::kBeginCapture || type->role == Role::kEndCapture;
  has_seen_launch_ |= type->role == Role::kLaunch;
  if (type->role == Role::kGraphLaunch) has_seen_work_ = has_seen_graph_launch_ = true;
  spans_.write(call, type->name);
}

template <typename Record>
void Decoder::take_work(const Record& record) {
  constexpr bool kIsSync = std::is_same_v<Record, SyncRecord>;
  const bool is_timed = spans_.is_timed(record.begin, record.end);
  if constexpr (!kIsSync) {
    has_seen_work_ = has_work_record_ = true;
    context_devices_.put(record.place.context, record.place.device);
    note_timing(is_timed);
  }
  if (!is_timed) return tracks::count_lost(1);
  if constexpr (std::is_same_v<Record, KernelRecord>) lacks_queue_times_ |= record.queued == 0;
  if (!try_write(record, 0)) (kIsSync ? waiting_syncs_ : waiting_work_).push_back({record, now_ns_});
}

bool Decoder::try_write(const Waiting& waiting, bool is_overdue) {
  const int64_t waited_ns = is_overdue ? kMaxWaitForCallNs : now_ns_ - waiting.since_ns;
  return std::visit([&](const auto& record) { return try_write(record, waited_ns); }, waiting.work);
}

template <typename Record>
bool Decoder::try_write(const Record& record, int64_t waited_ns) {
  const CallRecord* call = origins_of(record.graph != 0).find(record.correlation);
  if (call == nullptr && waited_ns < kMaxWaitForCallNs) return false;
  Record written = record;
  if (record.graph != 0 && !plan_.library.keeps_graph_ids() && (call == nullptr || !plan_.is_first_profile)) {
    if (call == nullptr) written.correlation = 0;  // Other tools would join it to whichever call has that id.
    if (!std::exchange(has_warned_of_graph_ids_, true)) warn_of_graph_ids();
  }
  spans_.write(written, call != nullptr ? Origin{call->tid, call->begin} : Origin{});
  return true;
}

bool Decoder::try_write(const SyncRecord& sync, int64_t waited_ns) {
  if (waited_ns < kEventDelayNs) return false;
  const CallRecord* call = origins_.find(sync.correlation);
  const uint32_t* device = context_devices_.find(sync.context);
  if (call != nullptr && device != nullptr) {
    spans_.write(sync, {call->tid, call->begin}, *device, source_of(sync));
    return true;
  }
  // CUPTI also reports a query of an event or a stream as a wait. A query waits for nothing, and its call is not
  // recorded, so a wait without a call does not count as lost.
  if (waited_ns >= kMaxWaitForCallNs && call != nullptr) tracks::count_lost(1);
  return waited_ns >= kMaxWaitForCallNs;
}

// Finds where the awaited event was last recorded before the wait. Correlation ids give the order, and may have wrapped
// around.
EventSource Decoder::source_of(const SyncRecord& sync) const {
  EventSource source;
  uint32_t least_age = std::numeric_limits<int32_t>::max();
  for (const auto* streams : {&event_streams_.newer, &event_streams_.older}) {
    for (const uint32_t latest : {sync.correlation, std::numeric_limits<uint32_t>::max()}) {
      auto found = streams->upper_bound({sync.context, sync.event, latest});
      if (found == streams->begin()) continue;
      const auto [context, event, correlation] = (--found)->first;
      const uint32_t age = sync.correlation - correlation;
      if (context != sync.context || event != sync.event || age >= least_age) continue;
      least_age = age;
      source = {found->second, correlation};
    }
  }
  return source;
}

}  // namespace opscope::hooks::cupti

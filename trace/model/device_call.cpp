#include "trace/model/device_call.hpp"

#include "base/text.hpp"

namespace opscope::trace {
namespace {

// For a call whose name does not say that it waits, such as cudaFree.
DeviceCall::Role role_of_sync_record(std::string_view name) {
  using Role = DeviceCall::Role;
  if (name == "Stream Wait Event") return Role::kMakesStreamWait;
  if (name == "Stream Sync") return Role::kSyncsStream;
  if (name == "Event Sync") return Role::kSyncsEvent;
  return name == "Context Sync" ? Role::kSyncsDevice : Role::kOther;
}

}  // namespace

// CUDA's runtime, CUDA's driver and HIP use the same words after different prefixes.
DeviceCall::Role DeviceCall::role_of(std::string_view call_name) {
  const auto has = [&](std::string_view word) { return mentions(call_name, word); };
  if (has("Graph")) return Role::kOther;  // Such as cudaGraphAddMemcpyNode, which only describes work.
  if (has("EventRecord")) return Role::kRecordsEvent;
  if (has("StreamWaitEvent")) return Role::kMakesStreamWait;
  if (has("Query")) return Role::kPolls;
  if (has("Synchronize"))
    return has("Event") ? Role::kSyncsEvent : has("Stream") ? Role::kSyncsStream : Role::kSyncsDevice;
  return has("Memcpy") && !has("Async") ? Role::kCopiesAndWaits : Role::kOther;
}

void DeviceCall::add(const LaunchedWork& work) {
  if (work.category == Category::kSync) {
    if (role_ == Role::kOther) role_ = role_of_sync_record(work.name);
    if (work.awaited_stream >= 0) event_.stream = work.awaited_stream;
    if (work.awaited_record > 0) event_.record = static_cast<uint64_t>(work.awaited_record);
    place_ = work.place;
    return;
  }
  // Even cudaMemcpyAsync waits for a copy into pageable memory, and even cudaMemcpy does not wait for a copy that stays
  // on the devices.
  const auto has = [&](std::string_view word) { return mentions(work.name, word); };
  if (role_ == Role::kOther && has("DtoH") && has("Pageable")) role_ = Role::kCopiesAndWaits;
  if (role_ == Role::kCopiesAndWaits && (has("DtoD") || has("PtoP"))) role_ = Role::kOther;
  if (role_ == Role::kCopiesAndWaits) place_ = work.place;
}

BlockingSync DeviceCall::blocking_sync(BlockingSync::Target target) const {
  using Target = BlockingSync::Target;
  BlockingSync sync{target, {}, {}, event_};
  if (place_) sync.device = place_->device;
  if (place_ && (target == Target::kStream || target == Target::kCopy)) sync.stream = place_->stream;
  return sync;
}

void DeviceCall::send(Sink& sink, const Track& track, int64_t begin_ns, int64_t end_ns, uint64_t correlation) const {
  using Target = BlockingSync::Target;
  switch (role_) {
    case Role::kOther:
    case Role::kPolls:
      return;
    case Role::kRecordsEvent:
      return sink.dependency(track, {begin_ns, EventRecord{correlation}});
    case Role::kMakesStreamWait:
      return sink.dependency(track, {begin_ns, EventWait{place_, event_}});
    case Role::kSyncsDevice:
      return sink.dependency(track, {end_ns, blocking_sync(Target::kDevice)});
    case Role::kSyncsStream:
      return sink.dependency(track, {end_ns, blocking_sync(Target::kStream)});
    case Role::kSyncsEvent:
      return sink.dependency(track, {end_ns, blocking_sync(Target::kEvent)});
    case Role::kCopiesAndWaits:
      return sink.dependency(track, {end_ns, blocking_sync(Target::kCopy)});
  }
}

}  // namespace opscope::trace

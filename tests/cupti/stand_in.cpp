// Stands in for libcupti and libcuda, built with NVIDIA's headers of whichever version. Any thread may call it.
// It follows the contracts in those headers, and can return buffers late, out of order, or not at all. It also has the
// faults that are known of the version that the knob "version" names.

#include "stand_in_job.hpp"

using stand_in::Locked;

namespace {

CUptiResult switch_call(stand_in::Call call, uint8_t on) {
  const Locked cupti;
  if (cupti["no_single_calls"] != 0) return CUPTI_ERROR_NOT_SUPPORTED;
  cupti->calls[call] = on != 0;
  return CUPTI_SUCCESS;
}

// Enabling or disabling a kind of record resets the settings of its individual calls.
void switch_kind(const Locked& cupti, CUpti_ActivityKind kind, bool on) {
  std::erase_if(cupti->calls, [&](const auto& entry) { return entry.first.kind() == kind; });
  if (on) {
    cupti->kinds.insert(kind);
    cupti->disabled_kinds.erase(kind);
  } else if (cupti->kinds.erase(kind) > 0) {
    cupti->disabled_kinds.insert(kind);
  }
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

CUptiResult cuptiActivityEnableCudaEventDeviceTimestamps(uint8_t on) {
  const Locked cupti;
  if (cupti["version"] < 130000) return CUPTI_ERROR_NOT_SUPPORTED;  // The real one lacks the function.
  cupti["event_times"] = on;
  return CUPTI_SUCCESS;
}

void stand_in_set(const char* knob, int64_t value) { Locked()[knob] = value; }

int64_t stand_in_get(const char* knob) {
  const Locked cupti;
  cupti["switches_on"] = static_cast<int64_t>(cupti->kinds.size() + cupti->callbacks.size()) +
                         std::ranges::count_if(cupti->calls, [](const auto& entry) { return entry.second; });
  cupti["subscribed"] = cupti->callback != nullptr;
  return cupti[knob];
}

void stand_in_reset() {
  const Locked cupti;
  if (cupti->complete != nullptr) cupti->flush(true);
  cupti->kinds.clear();
  cupti->disabled_kinds.clear();
  cupti->calls.clear();
  cupti->clock = nullptr;
  cupti->knobs = stand_in::State().knobs;
}

// Does what CUPTI's own thread does from time to time.
void stand_in_return_buffers() { Locked()->flush(false); }

// What Kineto does to CUPTI in one profile, and leaves behind. Its clock is the processor's counter, or with
// `has_odd_clock` one that no host has.
void stand_in_run_kineto(int has_odd_clock) {
  const Locked cupti;
  cupti["other_subscriber"] = 1;
  CUpti_TimestampCallbackFunc clock = stand_in::State::own_time;
#ifdef __x86_64__
  clock = []() -> uint64_t { return __builtin_ia32_rdtsc(); };
#endif
  if (has_odd_clock != 0) clock = [] { return stand_in::State::own_time() / 3; };
  cuptiActivityRegisterTimestampCallback(clock);
  cuptiActivityEnableCudaEventDeviceTimestamps(1);
  const auto kinds = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_RUNTIME, CUPTI_ACTIVITY_KIND_DRIVER};
  for (const auto kind : kinds) cuptiActivityEnable(kind);
  cupti["kineto_saw_launches"] = cupti->is_traced(RUNTIME_CALL(cudaLaunchKernel_v7000));
  cupti["kineto_saw_queries"] = cupti->is_traced(RUNTIME_CALL(cudaEventQuery_v3020));
  cupti["kineto_lost_kernels"] = cupti["kernels_to_mistime"];
  for (const auto kind : kinds) cuptiActivityDisable(kind);
}

CUptiResult cuptiGetVersion(uint32_t* version) {
  *version = static_cast<uint32_t>(Locked()["version"]);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char** text) {
  *text = result == CUPTI_ERROR_INSUFFICIENT_PRIVILEGES              ? "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES"
          : result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED ? "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED"
                                                                     : "CUPTI_ERROR_UNKNOWN";
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char** name) {
#define NAMED(kind, call) \
  { kind##_CALL(call), #call }
  static const auto* const names =
      new std::map<stand_in::Call, const char*>{NAMED(DRIVER, cuDeviceGetCount),
                                                NAMED(DRIVER, cuLaunchKernel),
                                                NAMED(RUNTIME, cudaGetDevice_v3020),
                                                NAMED(RUNTIME, cudaLaunchKernel_v7000),
                                                NAMED(RUNTIME, cudaGraphLaunch_v10000),
                                                NAMED(RUNTIME, cudaStreamBeginCapture_v10000),
                                                NAMED(RUNTIME, cudaStreamEndCapture_v10000),
                                                NAMED(RUNTIME, cudaMemcpyAsync_v3020),
                                                NAMED(RUNTIME, cudaMemsetAsync_v3020),
                                                NAMED(RUNTIME, cudaEventRecord_v3020),
                                                NAMED(RUNTIME, cudaEventQuery_v3020),
                                                NAMED(RUNTIME, cudaStreamWaitEvent_v3020),
                                                NAMED(RUNTIME, cudaEventSynchronize_v3020),
                                                NAMED(RUNTIME, cudaStreamSynchronize_v3020),
                                                NAMED(RUNTIME, cudaDeviceSynchronize_v3020)};
  const auto found = names->find({domain, id});
  *name = found != names->end() ? found->second : nullptr;
  return *name != nullptr ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* subscriber, CUpti_CallbackFunc callback, void* /*user*/) {
  const Locked cupti;
  if (cupti->callback != nullptr || cupti["other_subscriber"] != 0 || cupti["nsight"] != 0) {
    return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  }
  cupti->callback = callback;
  *subscriber = reinterpret_cast<CUpti_SubscriberHandle>(&stand_in::state());
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle /*subscriber*/) {
  const Locked cupti;
  cupti->callback = nullptr;
  cupti->callbacks.clear();
  cupti["correlation"] = 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle /*subscriber*/, CUpti_CallbackDomain domain,
                                CUpti_CallbackId id) {
  if (on != 0) Locked()->callbacks.insert({domain, id});
  return CUPTI_SUCCESS;
}

CUptiResult cuptiFinalize() {
  const Locked cupti;
  ++cupti["finalised"];
  cupti["unsafe_finalisations"] += (cupti["is_leaving_call"] == 0 && cupti["initialised"] != 0) ||
                                   cupti["capturing"] != 0 || !cupti->buffers.empty();
  cupti["clocks_registered"] = 0;
  cupti->disabled_kinds.clear();
  cupti->clock = nullptr;
  cupti->request = nullptr;
  cupti->complete = nullptr;
  cupti->kernel_names.clear();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetThreadIdType(CUpti_ActivityThreadIdType* type) {
  *type = static_cast<CUpti_ActivityThreadIdType>(Locked()["thread_id_type"]);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type) {
  Locked()["thread_id_type"] = type;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock) {
  const Locked cupti;
  cupti->clock = clock;
  ++cupti["clocks_registered"];
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t* time) {
  *time = Locked()->now();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetAttribute(CUpti_ActivityAttribute attribute, size_t* size, void* value) {
  if (attribute != CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT || *size != sizeof(size_t)) return CUPTI_ERROR_UNKNOWN;
  *static_cast<size_t*>(value) = static_cast<size_t>(Locked()["pool_limit"]);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute attribute, size_t* size, void* value) {
  if (attribute != CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT || *size != sizeof(size_t)) return CUPTI_ERROR_UNKNOWN;
  Locked()["pool_limit"] = static_cast<int64_t>(*static_cast<size_t*>(value));
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableAllSyncRecords(uint8_t on) {
  Locked()["all_sync_records"] = on;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  const Locked cupti;
  if (cupti["nsight"] != 0) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  cupti->request = request;
  cupti->complete = complete;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  const Locked cupti;
  if (cupti["forbidden"] != 0) return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
  if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
    ++cupti["sessions"];
    const int64_t clocks_replaced = std::max<int64_t>(cupti["clocks_registered"] - 1, 0);
    cupti["kernels_to_mistime"] = cupti->mistimes_after_new_clock() ? clocks_replaced : 0;
  }
  switch_kind(cupti, kind, true);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableAndDump(CUpti_ActivityKind kind) {
  const Locked cupti;
  for (int device = 0; kind == CUPTI_ACTIVITY_KIND_CONTEXT && device < 2; ++device) {
    CUpti_ActivityContext context{};
    context.kind = kind;
    context.contextId = stand_in::context_of(device);
    context.deviceId = static_cast<uint32_t>(device);
    if (stand_in::has_context(device) != 0) cupti->put(context);
  }
  return cuptiActivityEnable(kind);
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  const Locked cupti;
  cupti["risky_calls"] += cupti->may_crash_or_deadlock() && kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  switch_kind(cupti, kind, false);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId id, uint8_t on) {
  return switch_call({CUPTI_CB_DOMAIN_RUNTIME_API, id}, on);
}

CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId id, uint8_t on) {
  return switch_call({CUPTI_CB_DOMAIN_DRIVER_API, id}, on);
}

CUptiResult cuptiActivityEnableLatencyTimestamps(uint8_t on) {
  Locked()["queue_times"] = on;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
  const Locked cupti;
  if (cupti->complete == nullptr) return CUPTI_ERROR_INVALID_OPERATION;
  ++cupti["flushes"];
  cupti["risky_calls"] += cupti->may_crash_or_deadlock();
  cupti->flush((flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) != 0);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext /*context*/, uint32_t /*stream*/, size_t* dropped) {
  const Locked cupti;
  *dropped = static_cast<size_t>(cupti["dropped"]);
  cupti["dropped"] = 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t used, CUpti_Activity** record) {
  uint8_t* next =
      *record == nullptr ? buffer : reinterpret_cast<uint8_t*>(*record) + stand_in::size_of((*record)->kind);
  if (next >= buffer + used) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return CUPTI_SUCCESS;
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

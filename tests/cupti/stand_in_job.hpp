// What a job does on the stand-in's GPUs. Work takes its time before the function returns. A part of stand_in.cpp.
#pragma once

#include "stand_in_driver.hpp"

namespace stand_in {

#define RUNTIME_CALL(name) \
  stand_in::Call { CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_##name }
#define DRIVER_CALL(name) \
  stand_in::Call { CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_##name }

inline uint32_t context_of(int64_t device) { return static_cast<uint32_t>(100 + device); }
inline uint32_t make(const Locked& cupti, Call call) { return cupti->call(call, cupti->now()); }

// Times are written to a pool of buffers on the GPU. With the knob "work_per_pool_buffer", CUPTI never reuses them,
// as has been reported of long runs of graphs.
inline bool takes_room_in_pool(const Locked& cupti) {
  const int64_t each = cupti["work_per_pool_buffer"];
  if (each == 0) return true;
  if (cupti["work_in_pool"] >= cupti["pool_limit"] * each) return false;
  cupti["pool_bytes"] = (cupti["work_in_pool"]++ / each + 1) * 3'200'000;
  return true;
}

// The knobs set where the work runs, how long it takes, and what goes wrong.
template <typename Record>
void run(const Locked& cupti, Record record, CUpti_ActivityKind kind, uint32_t correlation) {
  cupti["initialised"] = has_context(static_cast<int>(cupti["device"])) = 1;
  if (!cupti->kinds.contains(kind) || cupti["capturing"] != 0 || cupti["blind"] != 0) return;
  record.kind = kind;
  record.deviceId = static_cast<uint32_t>(cupti["device"]);
  record.contextId = context_of(cupti["device"]);
  record.streamId = static_cast<uint32_t>(7 + cupti["stream"]);
  record.correlationId = correlation;
  record.start = cupti->now();
  if (cupti["duration_us"] != 0) usleep(static_cast<useconds_t>(cupti["duration_us"]));
  record.end = cupti->now() + static_cast<uint64_t>(cupti["end_error"]);
  if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && cupti["kernels_to_mistime"] > 0) {
    --cupti["kernels_to_mistime"];
    record.start -= 100'000'000'000'000;
    record.end -= 100'000'000'000'000;
  }
  if (cupti["untimed"] != 0 || cupti["hung"] != 0 || !takes_room_in_pool(cupti)) {
    record.start = record.end = CUPTI_TIMESTAMP_UNKNOWN;
  }
  ++cupti["work_records"];
  cupti->put(record, cupti["hung"] != 0);
}

inline Kernel kernel_named(const Locked& cupti, const char* name) {
  const auto knob = [&](const char* key) { return static_cast<int32_t>(cupti[key]); };
  Kernel kernel{};
  kernel.name = cupti->kernel_names.insert(name).first->c_str();
  kernel.gridX = knob("grid_x");
  kernel.gridY = knob("grid_y");
  kernel.gridZ = knob("grid_z");
  kernel.blockX = knob("block_x");
  kernel.blockY = knob("block_y");
  kernel.blockZ = knob("block_z");
  kernel.registersPerThread = static_cast<uint16_t>(cupti["registers"]);
  kernel.staticSharedMemory = knob("static_shared");
  kernel.dynamicSharedMemory = knob("dynamic_shared");
  kernel.localMemoryPerThread = 24;
  kernel.localMemoryTotal_v2 = 5'000'000'000;
  if (cupti["queue_times"] != 0) {
    kernel.queued = cupti->now();
    usleep(1000);
    kernel.submitted = cupti->now();
  }
  return kernel;
}

inline void wait(const Locked& cupti, Call call, CUpti_ActivitySynchronizationType type, bool has_stream,
                 uint32_t event) {
  const uint64_t begin = cupti->now();
  Sync sync{};
  sync.kind = CUPTI_ACTIVITY_KIND_SYNCHRONIZATION;
  sync.type = type;
  sync.start = cupti->now();
  sync.end = cupti->now();
  sync.correlationId = cupti->call(call, begin);
  sync.contextId = context_of(cupti["device"]);
  sync.streamId = has_stream ? static_cast<uint32_t>(7 + cupti["stream"]) : CUPTI_SYNCHRONIZATION_INVALID_VALUE;
  sync.cudaEventId = event;
  if (cupti->kinds.contains(sync.kind)) cupti->put(sync);
}

}  // namespace stand_in

// NOLINTBEGIN(misc-definitions-in-headers)
extern "C" {

// Launches as torch does: among getter calls, and through the runtime, which calls the driver.
void job_launch(const char* name) {
  const stand_in::Locked cupti;
  stand_in::make(cupti, RUNTIME_CALL(cudaGetDevice_v3020));
  const uint64_t begin = cupti->now();
  const uint32_t correlation = stand_in::make(cupti, DRIVER_CALL(cuLaunchKernel));
  cupti->record_call(RUNTIME_CALL(cudaLaunchKernel_v7000), begin, correlation);
  stand_in::run(cupti, stand_in::kernel_named(cupti, name), CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, correlation);
}

// Launches as Triton does.
void job_launch_through_driver(const char* name) {
  const stand_in::Locked cupti;
  const uint32_t correlation = stand_in::make(cupti, DRIVER_CALL(cuLaunchKernel));
  stand_in::run(cupti, stand_in::kernel_named(cupti, name), CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, correlation);
}

void job_launch_graph(int graph, int kernels) {
  const stand_in::Locked cupti;
  uint32_t correlation = stand_in::make(cupti, RUNTIME_CALL(cudaGraphLaunch_v10000));
  // NVIDIA does not say in what way the ids are wrong, so the test chooses.
  if (cupti->confuses_graph_ids()) correlation += static_cast<uint32_t>(cupti["graph_id_error"]);
  const auto run_node = [&](auto record, CUpti_ActivityKind kind, int node) {
    record.graphId = static_cast<uint32_t>(graph);
    record.graphNodeId = static_cast<uint64_t>(graph) << 32 | static_cast<uint32_t>(node);
    stand_in::run(cupti, record, kind, correlation);
  };
  for (int node = 0; node < kernels; ++node) {
    run_node(stand_in::kernel_named(cupti, "node"), CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, node);
  }
  run_node(stand_in::Copy{}, CUPTI_ACTIVITY_KIND_MEMCPY, kernels);
  run_node(CUpti_ActivityMemcpyPtoP4{}, CUPTI_ACTIVITY_KIND_MEMCPY2, kernels + 1);
  run_node(CUpti_ActivityMemset4{}, CUPTI_ACTIVITY_KIND_MEMSET, kernels + 2);
}

void job_flood_with_untimed_kernels(int count) {
  const stand_in::Locked cupti;
  stand_in::Kernel kernel{};
  kernel.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  for (; count > 0; --count) cupti->put(kernel);
}

void job_capture(int on) {
  const stand_in::Locked cupti;
  stand_in::make(cupti,
                 on != 0 ? RUNTIME_CALL(cudaStreamBeginCapture_v10000) : RUNTIME_CALL(cudaStreamEndCapture_v10000));
  cupti["capturing"] = on;
}

void job_copy_to_device(int bytes) {
  const stand_in::Locked cupti;
  stand_in::Copy copy{};
  copy.copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD;
  copy.srcKind = CUPTI_ACTIVITY_MEMORY_KIND_PINNED;
  copy.dstKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  copy.bytes = static_cast<uint64_t>(bytes);
  stand_in::run(cupti, copy, CUPTI_ACTIVITY_KIND_MEMCPY, stand_in::make(cupti, RUNTIME_CALL(cudaMemcpyAsync_v3020)));
}

void job_copy_to_peer(int bytes, int peer) {
  const stand_in::Locked cupti;
  CUpti_ActivityMemcpyPtoP4 copy{};
  copy.copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP;
  copy.srcKind = copy.dstKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  copy.bytes = static_cast<uint64_t>(bytes);
  copy.srcDeviceId = static_cast<uint32_t>(cupti["device"]);
  copy.srcContextId = stand_in::context_of(cupti["device"]);
  copy.dstDeviceId = static_cast<uint32_t>(peer);
  copy.dstContextId = stand_in::context_of(peer);
  stand_in::run(cupti, copy, CUPTI_ACTIVITY_KIND_MEMCPY2, stand_in::make(cupti, RUNTIME_CALL(cudaMemcpyAsync_v3020)));
}

void job_memset(int bytes) {
  const stand_in::Locked cupti;
  CUpti_ActivityMemset4 set{};
  set.bytes = static_cast<uint64_t>(bytes);
  set.memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  stand_in::run(cupti, set, CUPTI_ACTIVITY_KIND_MEMSET, stand_in::make(cupti, RUNTIME_CALL(cudaMemsetAsync_v3020)));
}

// Returns its correlation id.
uint32_t job_record_event(int id) {
  const stand_in::Locked cupti;
  stand_in::Event event{};
  event.kind = CUPTI_ACTIVITY_KIND_CUDA_EVENT;
  event.correlationId = stand_in::make(cupti, RUNTIME_CALL(cudaEventRecord_v3020));
  event.contextId = stand_in::context_of(cupti["device"]);
  event.streamId = static_cast<uint32_t>(7 + cupti["stream"]);
  event.eventId = static_cast<uint32_t>(id);
  if (!cupti->kinds.contains(event.kind)) return event.correlationId;
  // CUDA 12.8 began to time each event on the GPU, and 13 made that a choice.
  cupti["timed_events"] += cupti["version"] >= 130000 ? cupti["event_times"] : cupti["version"] >= 26;
  cupti->put(event);
  return event.correlationId;
}

void job_make_stream_wait(uint32_t event) {
  stand_in::wait({}, RUNTIME_CALL(cudaStreamWaitEvent_v3020), CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_WAIT_EVENT,
                 true, event);
}

void job_wait_for_event(uint32_t event) {
  stand_in::wait({}, RUNTIME_CALL(cudaEventSynchronize_v3020), CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_EVENT_SYNCHRONIZE,
                 false, event);
}

// A query that finds its event finished makes a sync record, whatever CUPTI's settings are.
void job_query_event(int is_done, int times) {
  const stand_in::Locked cupti;
  const auto call = RUNTIME_CALL(cudaEventQuery_v3020);
  for (; times > 0; --times) {
    if (is_done == 0 && cupti["all_sync_records"] == 0) {
      stand_in::make(cupti, call);
    } else {
      ++cupti["query_records"];
      stand_in::wait(cupti, call, CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_EVENT_SYNCHRONIZE, false, 1);
    }
  }
}

void job_wait_for_stream() {
  stand_in::wait({}, RUNTIME_CALL(cudaStreamSynchronize_v3020), CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE,
                 true, 0);
}

void job_wait_for_device() {
  stand_in::wait({}, RUNTIME_CALL(cudaDeviceSynchronize_v3020), CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_CONTEXT_SYNCHRONIZE,
                 false, 0);
}

void job_cause_overhead() {
  const stand_in::Locked cupti;
  stand_in::Overhead overhead{};
  overhead.kind = CUPTI_ACTIVITY_KIND_OVERHEAD;
  overhead.overheadKind = CUPTI_ACTIVITY_OVERHEAD_CUPTI_INSTRUMENTATION;
  overhead.start = cupti->now();
  usleep(1000);
  overhead.end = cupti->now();
  if (cupti->kinds.contains(overhead.kind)) cupti->put(overhead);
}
}
// NOLINTEND(misc-definitions-in-headers)

// The state of the stand-in for CUPTI and the driver, and how it fills and returns buffers. Hold `mutex` to use it.
#pragma once

#include <cupti_activity.h>
#include <cupti_driver_cbid.h>
#include <cupti_runtime_cbid.h>
#include <cupti_version.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <list>
#include <map>
#include <mutex>
#include <set>
#include <string>

namespace stand_in {

#if CUPTI_API_VERSION >= 130100
using Kernel = CUpti_ActivityKernel11;
#elif CUPTI_API_VERSION >= 130000
using Kernel = CUpti_ActivityKernel10;
#else
using Kernel = CUpti_ActivityKernel9;
#endif
#if CUPTI_API_VERSION >= 26
using Copy = CUpti_ActivityMemcpy6;
using Sync = CUpti_ActivitySynchronization2;
using Event = CUpti_ActivityCudaEvent2;
using Overhead = CUpti_ActivityOverhead3;
#else
using Copy = CUpti_ActivityMemcpy5;
using Sync = CUpti_ActivitySynchronization;
using Event = CUpti_ActivityCudaEvent;
using Overhead = CUpti_ActivityOverhead;
#endif

inline size_t size_of(CUpti_ActivityKind kind) {
  switch (kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
      return sizeof(Kernel);
    case CUPTI_ACTIVITY_KIND_MEMCPY:
      return sizeof(Copy);
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
      return sizeof(CUpti_ActivityMemcpyPtoP4);
    case CUPTI_ACTIVITY_KIND_MEMSET:
      return sizeof(CUpti_ActivityMemset4);
    case CUPTI_ACTIVITY_KIND_SYNCHRONIZATION:
      return sizeof(Sync);
    case CUPTI_ACTIVITY_KIND_CUDA_EVENT:
      return sizeof(Event);
    case CUPTI_ACTIVITY_KIND_OVERHEAD:
      return sizeof(Overhead);
    case CUPTI_ACTIVITY_KIND_CONTEXT:
      return sizeof(CUpti_ActivityContext);
    default:
      return sizeof(CUpti_ActivityAPI);
  }
}

struct Call {
  CUpti_CallbackDomain domain;
  uint32_t id;
  CUpti_ActivityKind kind() const {
    return domain == CUPTI_CB_DOMAIN_RUNTIME_API ? CUPTI_ACTIVITY_KIND_RUNTIME : CUPTI_ACTIVITY_KIND_DRIVER;
  }
  auto operator<=>(const Call&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct Buffer {
  uint8_t* bytes = nullptr;
  size_t size = 0;
  size_t used = 0;
  bool has_calls = false;
  bool is_unfinished = false;
};

struct State {
  std::recursive_mutex mutex;  // Held during callbacks, as CUPTI's own locks are.
  // Tests set and read these by name.
  std::map<std::string, int64_t> knobs{{"initialised", 1},
                                       {"version", CUPTI_API_VERSION},
                                       {"driver_version", 13020},
                                       {"all_sync_records", 1},
                                       {"pool_limit", 250}};

  CUpti_CallbackFunc callback = nullptr;
  std::set<Call> callbacks;
  CUpti_TimestampCallbackFunc clock = nullptr;
  CUpti_BuffersCallbackRequestFunc request = nullptr;
  CUpti_BuffersCallbackCompleteFunc complete = nullptr;
  std::set<CUpti_ActivityKind> kinds;
  std::set<CUpti_ActivityKind> disabled_kinds;  // Kinds that were enabled, and then disabled.
  std::map<Call, bool> calls;                   // The settings of individual calls.
  std::list<Buffer> buffers;
  std::set<std::string> kernel_names;

  static uint64_t own_time() {
    return static_cast<uint64_t>(std::chrono::system_clock::now().time_since_epoch().count());
  }
  uint64_t now() const { return clock != nullptr ? clock() : own_time(); }

  // The faults of particular versions, from NVIDIA's release notes.
  bool mistimes_after_new_clock() { return knobs["version"] >= 24 && knobs["version"] < 130100; }
  bool confuses_graph_ids() { return knobs["version"] < 130101 && knobs["sessions"] > 1; }
  bool may_crash_or_deadlock() { return knobs["version"] == 130000; }

  // As seen on hardware: once a kind has been disabled, the settings of its individual calls have no effect.
  bool is_traced(Call made) const {
    if (disabled_kinds.contains(made.kind())) return false;
    const auto own = calls.find(made);
    return own != calls.end() ? own->second : kinds.contains(made.kind());
  }

  // Calls and device work go to different buffers, so that either can arrive first.
  Buffer* buffer_for(size_t size, bool is_call) {
    const auto last = std::find_if(buffers.rbegin(), buffers.rend(), [&](auto& b) { return b.has_calls == is_call; });
    if (last != buffers.rend() && last->used + size <= last->size) return &*last;
    Buffer fresh{.has_calls = is_call};
    size_t max_records = 0;
    request(&fresh.bytes, &fresh.size, &max_records);
    if (fresh.bytes == nullptr) {
      ++knobs["refusals"];
      ++knobs["dropped"];
      return nullptr;
    }
    knobs["held_bytes"] += static_cast<int64_t>(fresh.size);
    return &buffers.emplace_back(fresh);
  }

  template <typename Record>
  void put(const Record& record, bool is_unfinished = false) {
    Buffer* buffer = buffer_for(sizeof record, std::is_same_v<Record, CUpti_ActivityAPI>);
    if (buffer == nullptr) return;
    memcpy(buffer->bytes + buffer->used, &record, sizeof record);
    buffer->used += sizeof record;
    buffer->is_unfinished |= is_unfinished;
  }

  // Returns the buffers, newest first.
  void flush(bool is_forced) {
    for (auto at = buffers.end(); at != buffers.begin();) {
      const Buffer buffer = *--at;
      if (!is_forced && (buffer.is_unfinished || knobs[buffer.has_calls ? "hold_calls" : "hold_work"] != 0)) continue;
      at = buffers.erase(at);
      knobs["held_bytes"] -= static_cast<int64_t>(buffer.size);
      knobs[buffer.has_calls ? "returned_calls" : "returned_work"] += 1;
      complete(nullptr, 0, buffer.bytes, buffer.size, buffer.used);
    }
  }

  // Returns its correlation id.
  uint32_t call(Call made, uint64_t begin) {
    const auto correlation = static_cast<uint32_t>(++knobs["correlation"]);
    record_call(made, begin, correlation);
    return correlation;
  }

  void record_call(Call made, uint64_t begin, uint32_t correlation) {
    CUpti_ActivityAPI record{};
    record.kind = made.kind();
    if (!is_traced(made)) return;
    record.cbid = made.id;
    record.start = begin;
    record.end = now();
    record.processId = static_cast<uint32_t>(getpid());
    record.threadId = knobs["thread_id_type"] == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM
                          ? static_cast<uint32_t>(gettid())
                          : static_cast<uint32_t>(pthread_self());
    record.correlationId = correlation;
    ++knobs["call_records"];
    put(record);
  }
};

inline State& state() {
  static auto* const made = new State;
  return *made;
}

struct Locked {
  State* operator->() const { return &state(); }
  int64_t& operator[](const char* knob) const { return state().knobs[knob]; }
  std::lock_guard<std::recursive_mutex> lock{state().mutex};
};

}  // namespace stand_in

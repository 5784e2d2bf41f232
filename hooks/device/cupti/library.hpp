// The functions of NVIDIA's driver and of CUPTI that opscope calls, found at run time. Any thread may call them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "hooks/device/cupti/records.hpp"

namespace opscope::hooks::cupti {

using Status = int;  // 0 is success, in both libraries.

struct Driver {
  int version = 0;  // 13020 is CUDA 13.2.

  // These fail until the job has initialised CUDA. They never initialise it themselves.
  Status (*count_devices)(int* count) = nullptr;
  Status (*get_device)(int* device, int ordinal) = nullptr;
  Status (*get_name)(char* name, int size, int device) = nullptr;
  Status (*get_memory)(size_t* bytes, int device) = nullptr;
  Status (*get_attribute)(int* value, int attribute, int device) = nullptr;
  Status (*get_context_state)(int device, unsigned* flags, int* active) = nullptr;
  Status (*retain_context)(void** context, int device) = nullptr;
  Status (*release_context)(int device) = nullptr;
  Status (*set_context)(void* context) = nullptr;
  Status (*synchronize)() = nullptr;
};

enum class Domain : uint32_t { kDriver = 1, kRuntime = 2 };

struct Library {
  using Callback = void(void* user, Domain domain, uint32_t id, const void* call);
  using Request = void(uint8_t** buffer, size_t* size, size_t* max_records);
  using Complete = void(void* context, uint32_t stream, uint8_t* buffer, size_t size, size_t used);

  static constexpr uint32_t kForcedFlush = 1;
  static constexpr uint32_t kPoolLimit = 2;  // An attribute: how many buffers CUPTI may keep on a GPU, as a size_t.
  static constexpr Status kHasAnotherClient = 39;

  Driver driver;
  std::string path;
  uint32_t version = 0;  // 19 to 28 in CUDA 12. From then on, 130202 is a CUPTI of CUDA 13.2.

  Status (*describe)(Status status, const char** text) = nullptr;
  Status (*subscribe)(void** subscriber, Callback* callback, void* user) = nullptr;
  Status (*unsubscribe)(void* subscriber) = nullptr;
  Status (*enable_callback)(uint32_t on, void* subscriber, Domain domain, uint32_t id) = nullptr;
  Status (*get_call_name)(Domain domain, uint32_t id, const char** name) = nullptr;
  Status (*get_thread_id_type)(uint32_t* type) = nullptr;
  Status (*set_thread_id_type)(uint32_t type) = nullptr;
  Status (*get_time)(uint64_t* time) = nullptr;
  Status (*get_attribute)(uint32_t attribute, size_t* size, void* value) = nullptr;
  Status (*set_attribute)(uint32_t attribute, size_t* size, void* value) = nullptr;
  Status (*set_clock)(uint64_t (*read)()) = nullptr;
  Status (*set_buffer_callbacks)(Request* request, Complete* complete) = nullptr;
  Status (*enable)(Kind kind) = nullptr;
  Status (*disable)(Kind kind) = nullptr;
  Status (*enable_queue_times)(uint8_t on) = nullptr;
  Status (*flush)(uint32_t flags) = nullptr;
  Status (*next_record)(uint8_t* buffer, size_t used, void** record) = nullptr;
  Status (*take_dropped)(void* context, uint32_t stream, size_t* records) = nullptr;
  Status (*finalize)() = nullptr;
  // Null in early versions.
  Status (*enable_with_past)(Kind kind) = nullptr;
  Status (*enable_runtime_call)(uint32_t id, uint8_t on) = nullptr;
  Status (*enable_driver_call)(uint32_t id, uint8_t on) = nullptr;
  Status (*enable_unfinished_queries)(uint8_t on) = nullptr;
  Status (*enable_event_times)(uint8_t on) = nullptr;

  // Before CUDA 12.9, refusing CUPTI a buffer can crash it.
  bool survives_refusal() const { return version >= 27; }
  // Before CUDA 12.6, attaching again after finalize() can crash a job that uses graphs.
  bool survives_finalize() const { return version >= 24; }
  // CUDA 13.0 before its Update 1 can crash in a flush, and deadlock in a disable.
  bool survives_flushes() const { return version != 130000; }
  // From CUDA 12.8 on, a record of an event has the time at which the GPU reached it.
  bool can_time_events() const { return version >= 26; }
  // Before CUDA 13.1 Update 1, the correlation ids of graphs can be wrong in any profile but a process's first.
  bool keeps_graph_ids() const { return version >= 130101; }

  // Throws a Failure that explains `status`, unless it is success.
  void check(Status status) const;
};

// Loads the driver and CUPTI, which are never unloaded. Throws a Failure that says why CUPTI cannot be used. On a
// machine without a driver, finding that out takes only a few system calls.
Library load_library();

}  // namespace opscope::hooks::cupti

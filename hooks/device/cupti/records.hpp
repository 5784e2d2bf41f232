// The layouts of CUPTI's activity records, up to the last field that opscope reads.
//
// They are declared here so that the build needs no CUDA toolkit. Since CUDA 12.0, each new version of a record has
// only added fields at its end, so these layouts work for CUDA 12 and 13. The tests build their records with NVIDIA's
// headers.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>

namespace opscope::hooks::cupti {

enum class Kind : uint32_t {
  kCopy = 1,
  kMemset = 2,
  kDriverCall = 4,
  kRuntimeCall = 5,
  kContext = 9,
  kKernel = 10,  // CONCURRENT_KERNEL, which lets kernels overlap while they are traced.
  kOverhead = 17,
  kPeerCopy = 22,
  kEvent = 36,
  kSync = 38,
};

struct Place {
  uint32_t device;
  uint32_t context;
  uint32_t stream;
};

struct LaunchShape {
  std::array<int32_t, 3> grid;
  std::array<int32_t, 3> block;
  int32_t static_shared_bytes;
  int32_t dynamic_shared_bytes;
  uint32_t local_bytes_per_thread;
};

struct KernelRecord {
  Kind kind;
  uint16_t unused_a;
  uint16_t registers;
  uint64_t unused_b;
  uint64_t begin;
  uint64_t end;
  uint64_t unused_c;
  Place place;
  LaunchShape shape;
  uint32_t unused_d;
  uint32_t correlation;
  uint64_t unused_e;
  const char* name;  // Valid until CUPTI is finalised.
  uint64_t unused_f;
  uint64_t queued;
  uint64_t submitted;
  uint64_t unused_g;
  uint64_t graph_node;
  uint32_t unused_h;
  uint32_t graph;
  std::array<uint64_t, 4> unused_i;
  uint64_t local_bytes;
};

struct Route {
  uint8_t direction;
  uint8_t from_memory;
  uint8_t to_memory;
  uint8_t unused;
};

struct CopyRecord {
  Kind kind;
  Route route;
  uint64_t bytes;
  uint64_t begin;
  uint64_t end;
  Place place;
  uint32_t correlation;
  std::array<uint64_t, 2> unused;
  uint64_t graph_node;
  uint32_t graph;
};

struct PeerCopyRecord {
  Kind kind;
  Route route;
  uint64_t bytes;
  uint64_t begin;
  uint64_t end;
  Place place;
  uint32_t from_device;
  uint32_t from_context;
  uint32_t to_device;
  uint32_t to_context;
  uint32_t correlation;
  uint64_t unused;
  uint64_t graph_node;
  uint32_t graph;
};

struct MemsetRecord {
  Kind kind;
  uint32_t value;
  uint64_t bytes;
  uint64_t begin;
  uint64_t end;
  Place place;
  uint32_t correlation;
  uint16_t unused_a;
  uint16_t memory;
  uint64_t unused_b;
  uint64_t graph_node;
  uint32_t graph;
};

struct CallRecord {
  Kind kind;
  uint32_t id;
  uint64_t begin;
  uint64_t end;
  uint32_t pid;
  uint32_t tid;
  uint32_t correlation;
  uint32_t result;
};

enum class SyncType : uint32_t { kEvent = 1, kStreamWaitsForEvent = 2, kStream = 3, kContext = 4 };

struct SyncRecord {
  Kind kind;
  SyncType type;
  uint64_t begin;
  uint64_t end;
  uint32_t correlation;
  uint32_t context;
  int32_t stream;  // -1 if there is none.
  uint32_t event;
};

// An event was recorded on a stream.
struct EventRecord {
  Kind kind;
  uint32_t correlation;
  uint32_t context;
  uint32_t stream;
  uint32_t event;
};

struct ContextRecord {
  Kind kind;
  uint32_t context;
  uint32_t device;
};

struct OverheadRecord {
  Kind kind;
  uint32_t cause;
  std::array<uint32_t, 4> unused;
  uint64_t begin;
  uint64_t end;
};

template <typename Record>
Record read_record(const void* bytes) {
  Record record;
  std::memcpy(&record, bytes, sizeof record);
  return record;
}

}  // namespace opscope::hooks::cupti

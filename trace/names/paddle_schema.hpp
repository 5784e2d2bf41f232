// The field numbers and names of Paddle's profiler dump, shared by the importer and the exporter. The schema is
// paddle/fluid/platform/profiler/dump/nodetree.proto in the PaddlePaddle/Paddle repository.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace opscope::trace::paddle {

struct DumpField {
  enum : uint32_t { kVersion = 1, kSpanIndex, kTree, kExtraInfo, kDevice };
};
struct InfoField {
  enum : uint32_t { kKey = 1, kValue };
};
struct TreeField {
  enum : uint32_t { kThread = 1, kNode };
};
struct NodeField {
  enum : uint32_t { kId = 1, kParent, kEvent, kCalls, kMemory, kSupplements };
};
// The fields of the runtime, device, memory and supplement nodes under a host node.
struct LeafField {
  enum : uint32_t { kEvent = 1, kDeviceNodes };
};
struct HostField {
  enum : uint32_t { kName = 1, kType, kStart, kEnd, kPid, kTid };
};
struct CallField {
  enum : uint32_t { kName = 1, kStart, kEnd, kPid, kTid, kCorrelation, kCallback };
};
struct WorkField {
  enum : uint32_t { kName = 1, kType, kStart, kEnd, kDevice, kContext, kStream, kCorrelation, kKernel, kCopy, kMemset };
};
struct KernelField {
  enum : uint32_t {
    kBlock = 1,
    kGrid = 4,
    kDynamicShared = 7,
    kStaticShared,
    kBlocksPerSm = 15,
    kWarpsPerSm,
    kOccupancy
  };
};
struct MemoryField {
  enum : uint32_t {
    kTime = 1,
    kType,
    kAddress,
    kPid,
    kTid,
    kBytes,
    kPlace,
    kLive,
    kReserved,
    kPeakLive,
    kPeakReserved
  };
};
struct SupplementField {
  enum : uint32_t { kTime = 1, kType, kPid, kTid, kShapes, kDtypes, kStack, kId };
};
struct MapField {
  enum : uint32_t { kKeys = 1, kValues, kItems = 1 };
};

// Paddle's event types, indexed by number. Paddle's versions agree only on the first kCommonEventTypes, so the later
// types are read but never written.
inline constexpr std::array<std::string_view, 17> kEventTypes{"Operator",
                                                              "Dataloader",
                                                              "ProfileStep",
                                                              "CudaRuntime",
                                                              "Kernel",
                                                              "Memcpy",
                                                              "Memset",
                                                              "UserDefined",
                                                              "OperatorInner",
                                                              "Forward",
                                                              "Backward",
                                                              "Optimization",
                                                              "Communication",
                                                              "PythonOp",
                                                              "PythonUserDefined",
                                                              "DygraphKernelLaunch",
                                                              "StaticKernelLaunch"};
inline constexpr size_t kCommonEventTypes = 15;

// The name of the event that stands for a whole thread.
inline constexpr std::string_view kRootName = "root node";

// The numeric fields of a device's properties, from field 3 on, named by torch.profiler's keys.
inline constexpr std::array<const char*, 12> kDeviceProperties{
    "totalGlobalMem", "computeMajor",          "computeMinor", "maxThreadsPerBlock", "maxThreadsPerMultiprocessor",
    "regsPerBlock",   "regsPerMultiprocessor", "warpSize",     "sharedMemPerBlock",  "sharedMemPerMultiprocessor",
    "numSms",         "sharedMemPerBlockOptin"};

}  // namespace opscope::trace::paddle

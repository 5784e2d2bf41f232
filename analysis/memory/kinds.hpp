// Sorts the blocks that are alive at a peak into parameters, gradients, optimizer state, activations and the rest.
//
// The job may have noted its parameters and their state by address. Any other block is told by where it was allocated
// and where it was freed. docs/shapes-and-memory.md has the rules.
#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "trace/trace.hpp"

namespace opscope::analysis {

enum class MemoryKind : uint8_t { kParameters, kGradients, kOptimizerState, kActivations, kOther };
inline constexpr std::array<std::string_view, 5> kMemoryKindKeys{"parameters", "gradients", "optimizer_state",
                                                                 "activations", "other"};
using BytesByKind = std::array<int64_t, kMemoryKindKeys.size()>;

// What kind of code a thread is in.
struct JobPhase {
  bool in_backward = false;
  bool in_optimizer = false;
  bool loads_data = false;
  bool in_operator = false;

  JobPhase inside(const trace::Name& name) const;
};

struct LiveBlock {
  uint64_t address;
  int64_t bytes;
  int64_t allocated_ns;
  JobPhase phase;
  bool builds_model;  // Its Python stack shows that a model was being built, moved or loaded.
  std::string module;
};

struct MemoryKinds {
  BytesByKind bytes{};                           // They add up to the peak.
  std::map<std::string, BytesByKind> by_module;  // The empty name has what belongs to no known module.
  int64_t unsorted_bytes = 0;                    // The part of kOther that was allocated before the trace.
  int64_t uncounted_bytes = 0;  // Parameters and state that the peak leaves out, because they are older than the trace.
};

struct PeakToSort {
  std::string device;
  int64_t ns;
  int64_t earlier_bytes;
  std::vector<LiveBlock> blocks;
};

bool builds_model(const trace::Frame* stack);

// Reads the process once. Returns one result for each peak.
std::vector<MemoryKinds> sort_memory(trace::Trace& trace, size_t process, const trace::FileInfo& file_info,
                                     const std::vector<PeakToSort>& peaks);

}  // namespace opscope::analysis

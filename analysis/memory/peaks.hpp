// Finds the peak of live memory on each device, and the operators whose blocks were alive at that moment.
#pragma once

#include <string>
#include <vector>

#include "analysis/memory/kinds.hpp"
#include "trace/trace.hpp"

namespace opscope::analysis {

// The blocks that one operator allocated at one place. The module and the line are empty if unknown.
struct MemoryHolder {
  std::string name;
  std::string module;
  std::string line;  // As in "model.py:212".
  int64_t bytes = 0;
  uint64_t blocks = 0;
};

struct MemoryPeak {
  trace::Process process;
  std::string device;
  int64_t peak_bytes = 0;
  int64_t peak_ns = 0;
  int64_t net_bytes = 0;  // Live bytes at the end minus live bytes at the start.
  int64_t allocated_bytes = 0;
  uint64_t allocations = 0;
  int64_t peak_reserved_bytes = 0;

  std::vector<MemoryHolder> alive;  // At the peak, largest first.
  int64_t earlier_bytes = 0;        // Bytes not in `alive`: allocated before the trace or before a gap in it.
  MemoryKinds kinds;
};

// Reads each process once, and twice more if it has allocations. Memory use grows with the number of live blocks,
// and of addresses that are allocated on one thread and freed on another.
std::vector<MemoryPeak> find_memory_peaks(trace::Trace& trace);

}  // namespace opscope::analysis

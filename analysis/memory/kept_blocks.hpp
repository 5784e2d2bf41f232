// Finds the blocks that were allocated in some part of a run and still alive at a later moment, and who allocated them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/finding.hpp"
#include "trace/trace.hpp"

namespace opscope::analysis {

struct KeptBlocks {
  std::optional<CodeLocation> where;  // The user's line, if the trace has it.
  std::string operator_name;          // Empty outside operators.
  uint64_t bytes = 0;
  uint64_t blocks = 0;

  // The line, as in "keep (train.py:12)", or else the operator.
  std::string text() const;
};

// Reads the process again, and returns the largest first. Memory use grows with the number of distinct addresses.
std::vector<KeptBlocks> find_kept_blocks(trace::Trace& trace, size_t process, const std::string& device,
                                         const trace::Window& allocated_in, int64_t until_ns);

}  // namespace opscope::analysis

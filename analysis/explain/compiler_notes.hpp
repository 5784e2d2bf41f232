// What torch.compile said while the job ran. The job keeps it in the recording's metadata (docs/format.md).
#pragma once

#include <vector>

#include "analysis/explain/time_use.hpp"
#include "analysis/finding.hpp"

namespace opscope::analysis {

struct CompilerNotes {
  std::vector<CompilerNote> breaks;
  std::vector<CompilerNote> guards;  // One for each recompilation, the latest first.
  std::vector<CompilerNote> fallbacks;
  std::vector<CompilerNote> limits;  // Each has the function's last failed guard as its reason.
};

// Leaves out what happened after the part that was read. `start_wall_ns` is the wall time of the trace's time zero.
CompilerNotes compiler_notes_of(const ProcessStats& stats, const TimeUse& use, int64_t start_wall_ns);

}  // namespace opscope::analysis

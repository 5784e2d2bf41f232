// `opscope whatif`: how long a step would take if something were faster, or a cause of lost time were gone.
#pragma once

#include <string>
#include <vector>

#include "analysis/graph/critical_path.hpp"
#include "analysis/step_words.hpp"

namespace opscope::analysis {

struct WhatIfQuery {
  std::vector<std::string> speed_ups;  // Each is PATTERN=FACTOR.
  std::vector<std::string> causes;

  // Throws BadUsage. It needs no trace, so a mistake is reported at once.
  void check() const;
};

struct WhatIf {
  struct Tried {
    std::string text;
    std::optional<uint64_t> reached_ns;  // The time in a step that a pattern matches, on or off the critical path.
  };

  StepKind kind;
  uint64_t steps = 0;
  std::string process;  // Whose steps these are. Empty if the trace has one process.
  uint64_t measured_step_ns = 0;
  uint64_t replayed_step_ns = 0;
  uint64_t predicted_step_ns = 0;
  std::vector<Tried> changes;
  CriticalPath path;  // With the changes.
  std::vector<std::string> assumptions;
  std::vector<trace::FileInfo> file_infos;
};

// Throws if a pattern matches nothing, or if the trace cannot support an answer.
WhatIf what_if(trace::Trace& trace, const WhatIfQuery& query, const trace::Progress& progress = {});

}  // namespace opscope::analysis

// The moments inside a thread's pieces at which a replay has to stop: where a step, a step's turn, or a loose scope
// that a change affects begins or ends.
#pragma once

#include <map>
#include <vector>

#include "analysis/graph/stage.hpp"

namespace opscope::analysis {

struct Edge {
  enum class Kind : uint8_t { kStep, kTurn, kScope };

  int64_t ns;
  Kind kind;
  bool begins;
  size_t index;  // Of the step or, for a scope, of the change.
};

// Returns each thread's edges, the latest first. `main_tid` gets the steps of threads that have no tape. This also
// tells the step clock about the awaits that get shorter.
std::map<uint32_t, std::vector<Edge>> plan_edges(Stage& stage, uint32_t main_tid);

}  // namespace opscope::analysis

// Chooses what a process's steps are, from all that repeats in it. docs/steps.md gives the rules.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "trace/model/events.hpp"
#include "trace/steps/repeats.hpp"
#include "trace/steps/turns.hpp"

namespace opscope::trace {

// What is known before the events are read.
struct StepQuery {
  std::string unit;             // The scope whose calls the user chose as the steps, or empty.
  std::vector<StepMark> marks;  // Sorted by time. The events may cover only some of them.
  bool has_step_0 = false;      // The trace holds the job's start, so step 0 lasts until the mark of step 1.
  bool is_selection = false;    // The window is the host's time in some marked steps that the user asked for.
  bool needs_loop = false;      // Take nothing between the steps for idleness, unless they are requests.
  bool searches = false;        // Look for something that repeats.
  Window window;                // Only the steps that lie in it are wanted.
  std::function<Samples()> read_samples;
};

// What the events of the host's threads showed.
struct HostRepeats {
  struct Thread {
    uint64_t operators = 0;
    Repeats model;
    Repeats runs;
  };

  Window extent = Window::nothing();  // From the first span to the last.
  uint64_t operators = 0;             // The outermost ones.
  bool is_training = false;
  std::map<int64_t, int64_t> step_span_ends_ns;  // By their begin.
  std::vector<Repeats> scopes;                   // The one with the most time first.
  std::map<uint32_t, Thread> threads;
  std::vector<Generation> generations;
  TurnFinder turns;
};

// Returns steps that have only their times on the host.
Steps choose_steps(const StepQuery& query, HostRepeats host);
// Call it once the steps have their times by the clock. It leaves out those outside the window, and finds the start-up.
void finish_steps(const StepQuery& query, Steps& steps);

}  // namespace opscope::trace

// Replays the steps of a job, as they were or with changes, and finds their critical path.
//
// The trace is a graph. Its nodes are stretches of work on threads and streams, and its edges are the order on each of
// those, launches, and waits. Everything happened after what it depends on, so taking the nodes in the order of their
// measured times visits each one after all that it waits for. The replay therefore needs no more than the present state
// of each thread and stream, and the critical path only the nodes of the last few steps. docs/whatif.md has the rules.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "analysis/graph/stage.hpp"

namespace opscope::analysis {

struct ReplayedProcess {
  size_t process;  // An index into Trace::processes().
  trace::Steps steps;
};

struct ReplayResult {
  double step_ns = 0;  // The mean, of the process with the longest steps.
  PathTotals path;
};

class JobReplay {
 public:
  static constexpr size_t kMaxProcesses = 16;

  // Reads the processes, and replays them unchanged. Each needs a steady step. The critical path is that of the first
  // one's steps, and its runs are kept in `run_windows`.
  JobReplay(trace::Trace& trace, std::vector<ReplayedProcess> processes, std::vector<trace::Window> run_windows = {},
            const trace::Progress& progress = {});

  ReplayResult with(std::vector<Change> changes, bool finds_path);

  const ReplayResult& unchanged() const { return unchanged_; }
  double measured_step_ns() const;
  size_t step_count() const { return timeline(0).steps.steady().size(); }
  size_t size() const { return timelines_.size(); }
  const Timeline& timeline(size_t index) const { return *timelines_[index]; }
  const Observed& observed(size_t index) const { return observed_[index]; }
  // How much time of the steady steps a change reaches, on any thread, stream or worker of the process where it is
  // most.
  double reached_ns(const Change& change) const;

 private:
  ReplayResult replay(std::span<const Change> changes, PathLog* log, bool observes);
  PathLog new_log(std::vector<trace::Window> run_windows) const;
  double share_for_budget(const Change& change) const;

  std::vector<std::unique_ptr<Timeline>> timelines_;
  std::vector<Observed> observed_;
  ReplayResult unchanged_;
};

// The mean length of the steady steps.
double mean_step_ns(const trace::Steps& steps);
// Returns the steps of each process.
std::vector<trace::Steps> steps_of_all(trace::Trace& trace);
// Chooses among processes with steady steps: the one with the longest steps first, then the stragglers that the changes
// name, then other ranks of the same attempt.
std::vector<ReplayedProcess> choose_processes(const trace::Trace& trace, std::vector<trace::Steps> steps,
                                              std::span<const Change> changes);

}  // namespace opscope::analysis

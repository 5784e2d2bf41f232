// Puts the runs on one side of a diff together.
//
// The runs do the same work in the same steps, but are disturbed at different times. So for each block of steps, the
// side takes the run whose time is the median there. Work that only some steps do stays in, and the rows still add up.
// Of four runs or more, the slowest is left out first, because a run that was slow throughout would raise that median.
#pragma once

#include <array>

#include "analysis/diff/run_times.hpp"

namespace opscope::analysis {

class Side {
 public:
  explicit Side(std::vector<RunTimes> runs);

  const std::vector<RunTimes>& runs() const { return runs_; }
  // These three return the time in one step.
  double clock_ns() const {
    return combined([](const RunTimes& run) { return &run.clock_ns; });
  }
  double total_ns() const {
    return combined([](const RunTimes& run) { return &run.total_ns; });
  }
  double row_ns(const RowKey& key) const {
    return combined([&](const RunTimes& run) { return blocks_of(run, key); });
  }
  // The calls of a row in one step.
  double calls(const RowKey& key) const;
  // These two return the time of a step in each run, or for a single run, in each block.
  std::vector<double> total_samples() const {
    return samples([](const RunTimes& run) { return &run.total_ns; });
  }
  std::vector<double> row_samples(const RowKey& key) const {
    return samples([&](const RunTimes& run) { return blocks_of(run, key); });
  }
  // The time of a step in the median block.
  double typical_ns() const;
  // For each run, the logarithm of how much slower than the side it is: in its median block, or as a whole.
  std::vector<double> levels() const;
  std::vector<double> mean_levels() const;

 private:
  // Returns one of a run's lists of times by block, or null if they are all 0.
  using Pick = std::function<const std::vector<double>*(const RunTimes&)>;

  static const std::vector<double>* blocks_of(const RunTimes& run, const RowKey& key);
  void choose_among(std::vector<size_t> runs);
  double block_ns(size_t block) const;
  double combined(const Pick& pick) const;
  std::vector<double> samples(const Pick& pick) const;

  std::vector<RunTimes> runs_;
  double steps_ = 0;                           // In all runs together.
  std::vector<std::array<size_t, 2>> chosen_;  // For each block: the two runs in the middle, or one run twice.
};

}  // namespace opscope::analysis

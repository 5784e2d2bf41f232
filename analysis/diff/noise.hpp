// Tells a real change from noise. docs/diff.md lists the thresholds.
#pragma once

#include <vector>

#include "analysis/diff/run_times.hpp"

namespace opscope::analysis {

// What is known of one time on one side.
struct Estimate {
  double mean_ns = 0;
  double mean_error_ns = 0;
  double typical_ns = 0;  // The lower quartile, because whatever disturbs a job only adds time.
  double fastest_ns = 0;
  double error_ns = 0;  // The standard error of the typical time.
  double scatter = 0;   // The samples' standard deviation, as a share of the typical time.
};

struct EstimatePair {
  Estimate before;
  Estimate after;
};

// Each sample is the time in one step, the mean in a block of steps, or the mean in a whole run.
Estimate estimate_from(const std::vector<double>& samples);
// For a row of a run without steps.
EstimatePair estimate_whole_runs(const RowTimes& before, const RowTimes& after, bool is_garbage_collection);

// How much faster or slower the whole machine was in the second run. The steps within one run cannot show this.
struct Drift {
  double ratio = 1;
  double scatter = 0;  // How far the rows' own ratios lie from `ratio`, as a share.
  double limit = 0;    // The largest share that may be drift. 0 if there are too few rows to tell.
};

Drift drift_of(const std::vector<EstimatePair>& pairs, double all_ns);
// Returns 1 for a row that is significantly slower, -1 for one that is faster, and otherwise 0.
int judge_row(const EstimatePair& pair, const Drift& drift, double all_ns);
// With one run a side, returns the largest change of the total, as a share, that may be noise.
double noise_of_one_run(const EstimatePair& total, const Drift& drift);
// The same for several runs. Each value is the logarithm of one run's speed, compared with its side's.
double noise_between_runs(const std::vector<double>& before, const std::vector<double>& after);

}  // namespace opscope::analysis

#include "analysis/diff/diff.hpp"

#include <algorithm>
#include <cmath>

#include "analysis/diff/function_changes.hpp"
#include "analysis/diff/run_times.hpp"
#include "analysis/info.hpp"
#include "analysis/samples/function_table.hpp"
#include "base/quantile.hpp"

namespace opscope::analysis {
namespace {

constexpr size_t kMinSteps = 2;
constexpr size_t kMinSamples = 4;
constexpr double kStandardErrors = 4;
constexpr double kScatters = 3;
constexpr double kMinChange = 0.08;
constexpr double kMinShareOfAll = 0.005;
constexpr double kNoiseOfFewSamples = 0.15;
constexpr double kMinAssumedNoise = 0.03;

// A row's time in one run.
struct Estimate {
  double shown_ns = 0;    // The time that the table shows.
  double typical_ns = 0;  // The lower quartile, because whatever disturbs a job only adds time.
  double fastest_ns = 0;
  double error_ns = 0;  // The standard error of the typical time.
  double scatter = 0;   // The samples' standard deviation, as a share of the typical time.
};

Estimate estimate_from(const std::vector<double>& samples, double scale) {
  const double typical = quantile(samples, 0.25);
  // In a normal distribution, the median lies 1.28 standard deviations above the 10th percentile, and a quartile's
  // standard error is 1.36 times the mean's.
  double deviation = (quantile(samples, 0.5) - quantile(samples, 0.1)) / 1.28;
  if (samples.size() == 1) {
    deviation = kNoiseOfFewSamples * typical;
  } else if (samples.size() < kMinSamples) {
    const double second_fastest = quantile(samples, samples.size() == 2 ? 1 : 0.5);
    deviation = std::max(second_fastest - quantile(samples, 0), kMinAssumedNoise * typical);
  }
  const double error = 1.36 * deviation / std::sqrt(static_cast<double>(std::max<size_t>(samples.size(), 1)));
  return {typical * scale, typical * scale, quantile(samples, 0) * scale, error * scale,
          typical > 0 ? deviation / typical : 0};
}

Estimate estimate_step(const RowTimes& times, size_t steps) {
  Estimate sum;
  for (const std::vector<double>& samples : times.calls_ns) {
    // A call that only some steps make, such as a checkpoint, is averaged over all steps.
    const Estimate call = estimate_from(samples, static_cast<double>(samples.size()) / static_cast<double>(steps));
    sum.shown_ns = sum.typical_ns += call.typical_ns;
    sum.fastest_ns += call.fastest_ns;
    sum.error_ns += call.error_ns;  // The calls of a step are slow together, so their errors do not cancel.
    sum.scatter += call.scatter * call.typical_ns;
  }
  sum.scatter /= std::max(sum.typical_ns, 1.0);
  return sum;
}

Estimate estimate(const RowTimes& times, size_t steps) {
  if (steps > 0) return estimate_step(times, steps);
  const auto total_ns = static_cast<double>(times.total_ns);
  if (times.stretches_ns.empty()) {
    const double noise = times.calls < kMinSamples ? kNoiseOfFewSamples : kMinAssumedNoise;
    return {total_ns, total_ns, total_ns, noise * total_ns, noise};
  }
  Estimate whole = estimate_from(times.stretches_ns, static_cast<double>(times.calls));
  whole.shown_ns = total_ns;
  return whole;
}

// Widens the error of the garbage collection row. Whether a collection falls into a run is a matter of chance, unless
// most steps have one or the run has many.
void allow_for_chance(const RowTimes& times, size_t steps, Estimate& collections) {
  if (steps == 0) {
    collections.error_ns += collections.typical_ns / (2 * std::sqrt(static_cast<double>(times.calls + 1)));
    return;
  }
  for (const std::vector<double>& samples : times.calls_ns) {
    if (2 * samples.size() > steps) continue;
    collections.error_ns += quantile(samples, 1) * static_cast<double>(samples.size()) / static_cast<double>(steps);
  }
}

struct Pair {
  Estimate before;
  Estimate after;
};

// Narrows the noise of a row in runs without steps, where calls of different sizes look like noise. If both runs made
// the same number of calls, each stretch is compared with the same stretch of the other run, and the noise is at most
// the scatter of those ratios.
void match_stretches(const RowTimes& before, const RowTimes& after, Pair& pair) {
  if (before.calls != after.calls || before.stretches_ns.size() != after.stretches_ns.size() ||
      before.stretches_ns.size() < kMinSamples) {
    return;
  }
  std::vector<double> logs(before.stretches_ns.size());
  for (size_t at = 0; at < logs.size(); ++at)
    logs[at] = std::log1p(after.stretches_ns[at]) - std::log1p(before.stretches_ns[at]);
  const double scatter = (quantile(logs, 0.9) - quantile(logs, 0.1)) / 2.56;
  for (Estimate* side : {&pair.before, &pair.after}) {
    side->scatter = std::min(side->scatter, scatter);
    side->error_ns = std::min(side->error_ns, scatter * side->typical_ns);
  }
}

// How much faster or slower the whole machine was in the second run. The steps within one run cannot show this.
struct Drift {
  double ratio = 1;
  double scatter = 0;  // How far the rows' own ratios lie from `ratio`, as a share.
};

Drift drift_of(const std::vector<Pair>& pairs, double all_ns) {
  std::vector<double> logs;
  std::vector<double> scatters;
  for (const auto& [before, after] : pairs) {
    if (std::min(before.typical_ns, after.typical_ns) <= all_ns * 1e-4) continue;
    logs.push_back(std::log(after.typical_ns / before.typical_ns));
    scatters.push_back(std::max(before.scatter, after.scatter));
  }
  if (logs.size() < kMinSamples) return {};
  const double middle = quantile(logs, 0.5);
  for (double& log : logs) log = std::abs(log - middle);
  // Cap the drift: if the machine was steady within each run, a large change between the runs is probably real.
  const double most = std::log1p(std::min(0.1 + 5 * quantile(scatters, 0.5), 0.75));
  return {std::exp(std::clamp(middle, -most, most)), 1.48 * quantile(logs, 0.5)};
}

bool is_significant(const Pair& pair, const Drift& drift, double all_ns) {
  const auto& [before, after] = pair;
  const double size_ns = std::min(before.typical_ns, after.typical_ns);
  const double least_ns =
      std::max({kStandardErrors * std::hypot(before.error_ns, after.error_ns),
                std::max(kMinChange, kScatters * drift.scatter) * size_ns, kMinShareOfAll * all_ns});
  const auto exceeds = [&](const Estimate& slow, const Estimate& fast, double ratio) {
    ratio = std::max(ratio, 1.0);
    return slow.typical_ns - fast.typical_ns * ratio > least_ns &&
           slow.fastest_ns - fast.fastest_ns * ratio > least_ns / 2;
  };
  return exceeds(after, before, drift.ratio) || exceeds(before, after, 1 / drift.ratio);
}

// Sums the rows. The total is significant if the significant rows add up to a change in the same direction.
Change total_of(const std::vector<DiffRow>& rows) {
  Change total;
  double accounted_ns = 0;
  for (const auto& [key, self] : rows) {
    total.before_ns += self.before_ns;
    total.after_ns += self.after_ns;
    if (self.significant) accounted_ns += static_cast<double>(self.after_ns) - static_cast<double>(self.before_ns);
  }
  total.significant = total.after_ns > total.before_ns ? accounted_ns > 0 : accounted_ns < 0;
  return total;
}

Diff diff_by_function(trace::Trace& before, trace::Trace& after) {
  before.require_timeline();
  after.require_timeline();
  FunctionChanges changes = compare_functions(before, after);
  Diff result;
  result.rows = std::move(changes.rows);
  result.total = total_of(result.rows);
  result.rows_are_functions = true;
  result.steps_before = changes.steps_before;
  result.steps_after = changes.steps_after;
  result.files_before = inspect(before);
  result.files_after = inspect(after);
  if (trace::FileInfo& first = result.files_before.front(); result.rows.empty()) {
    first.warnings.push_back("one of the runs has no Python stacks to group by; " + how_to_get_stacks(first));
  }
  return result;
}

}  // namespace

bool Diff::is_slower_by(double share) const {
  return total.significant && static_cast<double>(total.after_ns) > (1 + share) * static_cast<double>(total.before_ns);
}

Diff diff(trace::Trace& before, trace::Trace& after, GroupBy by, const trace::Progress& progress) {
  if (by == GroupBy::kFunction) return diff_by_function(before, after);
  const auto time = [&](trace::Trace& trace, double done) {
    return time_run(trace, by, [&](double share) {
      if (progress) progress(done + share / 2);
    });
  };
  RunTimes old_run = time(before, 0);
  RunTimes new_run = time(after, 0.5);
  Diff result;
  if (old_run.steps >= kMinSteps && new_run.steps >= kMinSteps) {
    result.steps_before = old_run.steps;
    result.steps_after = new_run.steps;
  }
  for (const auto& [key, times] : new_run.rows) old_run.rows[key];

  std::vector<Pair> pairs;
  double all_ns = 0;
  for (const auto& [key, times] : old_run.rows) {
    Pair pair{estimate(times, result.steps_before), estimate(new_run.rows[key], result.steps_after)};
    if (result.steps_before > 0 && times.calls_ns.empty() && new_run.rows[key].calls_ns.empty()) continue;
    if (result.steps_before == 0) match_stretches(times, new_run.rows[key], pair);
    if (key.category == trace::name_of(trace::Category::kGarbageCollection)) {
      allow_for_chance(times, result.steps_before, pair.before);
      allow_for_chance(new_run.rows[key], result.steps_after, pair.after);
    }
    pairs.push_back(pair);
    result.rows.push_back({key, {whole_ns(pair.before.shown_ns), whole_ns(pair.after.shown_ns)}});
    all_ns += pair.before.typical_ns;
  }
  const Drift drift = drift_of(pairs, all_ns);
  for (size_t index = 0; index < pairs.size(); ++index)
    result.rows[index].self.significant = is_significant(pairs[index], drift, all_ns);
  std::stable_sort(result.rows.begin(), result.rows.end(),
                   [](const auto& a, const auto& b) { return a.self.size_ns() > b.self.size_ns(); });
  result.total = total_of(result.rows);
  if (by == GroupBy::kOperator) {
    FunctionChanges changes = compare_functions(before, after);
    result.functions = std::move(changes.rows);
    result.functions_are_per_step = changes.steps_before > 0;
  }
  result.files_before = std::move(old_run.file_infos);
  result.files_after = std::move(new_run.file_infos);
  return result;
}

}  // namespace opscope::analysis

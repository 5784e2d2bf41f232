#include "analysis/diff/noise.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/quantile.hpp"

namespace opscope::analysis {
namespace {

constexpr size_t kMinSamples = 4;
constexpr double kStandardErrors = 4;
constexpr double kScatters = 3;
constexpr double kMinChange = 0.08;
constexpr double kMinShareOfAll = 0.005;
constexpr double kNoiseOfFewSamples = 0.15;
constexpr double kMinAssumedNoise = 0.03;
constexpr double kMaxNoiseOfSteadyRun = 0.4;

double mean_of(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(std::max<size_t>(values.size(), 1));
}

double squares_of(const std::vector<double>& values) {
  const double mean = mean_of(values);
  return std::accumulate(values.begin(), values.end(), 0.0,
                         [=](double sum, double value) { return sum + (value - mean) * (value - mean); });
}

Estimate estimate_whole_run(const RowTimes& times, bool is_garbage_collection) {
  const double total_ns = times.blocks_ns.empty() ? 0 : times.blocks_ns.front();
  const double noise = times.calls < kMinSamples ? kNoiseOfFewSamples : kMinAssumedNoise;
  Estimate whole{total_ns, INFINITY, total_ns, total_ns, noise * total_ns, noise};
  if (!times.stretches_ns.empty()) {
    std::vector<double> totals_ns = times.stretches_ns;
    for (double& ns : totals_ns) ns *= static_cast<double>(times.calls);
    whole = estimate_from(totals_ns);
    whole.mean_ns = total_ns;
  }
  // Whether a collection falls into a run is a matter of chance, unless the run has many.
  if (is_garbage_collection) {
    whole.error_ns += whole.typical_ns / (2 * std::sqrt(static_cast<double>(times.calls + 1)));
    whole.mean_error_ns += whole.error_ns;
  }
  return whole;
}

// The 99th percentile of Student's t, for 1, 2, 3 and more degrees of freedom.
double students_limit(size_t freedom) {
  constexpr std::array kQuantiles{31.8, 6.96, 4.54, 3.75, 3.36, 3.14, 3.0, 2.9, 2.82, 2.76, 2.72, 2.68, 2.65, 2.6};
  return kQuantiles[std::min(freedom, kQuantiles.size()) - 1];
}

// Student's test. The run that was disturbed most is left out on a side with at least four.
double noise_of_any_runs(std::vector<double> before, std::vector<double> after) {
  double weight = 0;
  for (std::vector<double>* side : {&before, &after}) {
    weight += 1 / static_cast<double>(side->size());
    if (side->size() >= kMinSamples) side->erase(std::ranges::max_element(*side));
  }
  const size_t freedom = before.size() + after.size() - 2;
  return students_limit(freedom) *
         std::sqrt((squares_of(before) + squares_of(after)) / static_cast<double>(freedom) * weight);
}

// Runs that took turns share the machine's slow spells pair by pair. A spell may begin or end within one pair, so the
// pair that differs most from the others is left out. What the pairs show beside the sides' own change is noise too.
double noise_of_pairs(const std::vector<double>& before, const std::vector<double>& after) {
  if (before.size() != after.size() || before.size() <= kMinSamples) return INFINITY;
  std::vector<double> gaps(before.size());
  std::ranges::transform(after, before, gaps.begin(), std::minus());
  const double middle = quantile(gaps, 0.5);
  gaps.erase(std::ranges::max_element(gaps, {}, [=](double gap) { return std::abs(gap - middle); }));
  const auto count = static_cast<double>(gaps.size());
  return std::abs(mean_of(gaps)) + students_limit(gaps.size() - 1) * std::sqrt(squares_of(gaps) / (count - 1) / count);
}

}  // namespace

Estimate estimate_from(const std::vector<double>& samples) {
  const double typical = quantile(samples, 0.25);
  const double mean = mean_of(samples);
  const auto count = static_cast<double>(std::max<size_t>(samples.size(), 1));
  // In a normal distribution, the median lies 1.28 standard deviations above the 10th percentile, and a quartile's
  // standard error is 1.36 times the mean's.
  double deviation = (quantile(samples, 0.5) - quantile(samples, 0.1)) / 1.28;
  if (samples.size() == 1) {
    deviation = kNoiseOfFewSamples * typical;
  } else if (samples.size() < kMinSamples) {
    const double second_fastest = quantile(samples, samples.size() == 2 ? 1 : 0.5);
    deviation = std::max(second_fastest - quantile(samples, 0), kMinAssumedNoise * typical);
  }
  const double mean_deviation = std::max(deviation, std::sqrt(squares_of(samples) / std::max(count - 1, 1.0)));
  return {mean,
          mean_deviation / std::sqrt(count),
          typical,
          quantile(samples, 0),
          1.36 * deviation / std::sqrt(count),
          typical > 0 ? deviation / typical : 0};
}

// Calls of different sizes look like noise. So if both runs made the same number of calls, each stretch is compared
// with the same stretch of the other run, and the noise is at most the scatter of those ratios.
EstimatePair estimate_whole_runs(const RowTimes& before, const RowTimes& after, bool is_garbage_collection) {
  EstimatePair pair{estimate_whole_run(before, is_garbage_collection),
                    estimate_whole_run(after, is_garbage_collection)};
  if (before.calls != after.calls || before.stretches_ns.size() != after.stretches_ns.size() ||
      before.stretches_ns.size() < kMinSamples || is_garbage_collection) {
    return pair;
  }
  std::vector<double> logs(before.stretches_ns.size());
  for (size_t at = 0; at < logs.size(); ++at)
    logs[at] = std::log1p(after.stretches_ns[at]) - std::log1p(before.stretches_ns[at]);
  const double scatter = (quantile(logs, 0.9) - quantile(logs, 0.1)) / 2.56;
  for (Estimate* side : {&pair.before, &pair.after}) {
    side->scatter = std::min(side->scatter, scatter);
    side->error_ns = std::min(side->error_ns, scatter * side->typical_ns);
  }
  return pair;
}

Drift drift_of(const std::vector<EstimatePair>& pairs, double all_ns) {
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
  const double limit = std::min(0.1 + 5 * quantile(scatters, 0.5), 0.75);
  return {std::exp(std::clamp(middle, -std::log1p(limit), std::log1p(limit))), 1.48 * quantile(logs, 0.5), limit};
}

// The typical time is not moved by a few delayed steps. The mean is tested too, because it also has the work that only
// some steps do.
int judge_row(const EstimatePair& pair, const Drift& drift, double all_ns) {
  const auto& [before, after] = pair;
  const auto least_ns = [&](double error_ns, double size_ns) {
    return std::max({kStandardErrors * error_ns, std::max(kMinChange, kScatters * drift.scatter) * size_ns,
                     kMinShareOfAll * all_ns});
  };
  const auto exceeds = [&](const Estimate& slow, const Estimate& fast, double ratio) {
    ratio = std::max(ratio, 1.0);
    const double typical_ns = least_ns(std::hypot(slow.error_ns, fast.error_ns), fast.typical_ns);
    return (slow.typical_ns - fast.typical_ns * ratio > typical_ns &&
            slow.fastest_ns - fast.fastest_ns * ratio > typical_ns / 2) ||
           slow.mean_ns - fast.mean_ns * ratio >
               least_ns(std::hypot(slow.mean_error_ns, fast.mean_error_ns), 2 * fast.mean_ns);
  };
  if (exceeds(after, before, drift.ratio)) return 1;
  return exceeds(before, after, 1 / drift.ratio) ? -1 : 0;
}

double noise_of_one_run(const EstimatePair& total, const Drift& drift) {
  const auto& [before, after] = total;
  const double of_steps = 3 * std::hypot(before.mean_error_ns / std::max(before.mean_ns, 1.0),
                                         after.mean_error_ns / std::max(after.mean_ns, 1.0));
  const double of_machine = std::max(drift.limit, 5 * std::max(before.scatter, after.scatter));
  return std::max(of_steps, std::min(of_machine, kMaxNoiseOfSteadyRun));
}

double noise_between_runs(const std::vector<double>& before, const std::vector<double>& after) {
  return std::expm1(std::min(noise_of_any_runs(before, after), noise_of_pairs(before, after)));
}

}  // namespace opscope::analysis

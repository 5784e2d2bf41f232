#include "analysis/diff/side.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/quantile.hpp"

namespace opscope::analysis {
namespace {

constexpr size_t kMinRunsToDropOne = 4;

double sum_of(const std::vector<double>& values) { return std::accumulate(values.begin(), values.end(), 0.0); }

void join_blocks(RunTimes& run) {
  const double steps = sum_of(run.steps);
  run.steps = {1};
  for (std::vector<double>* blocks : {&run.clock_ns, &run.total_ns}) *blocks = {sum_of(*blocks) / steps};
  for (auto& [key, row] : run.rows) row.blocks_ns = {sum_of(row.blocks_ns) / steps};
}

}  // namespace

Side::Side(std::vector<RunTimes> runs) : runs_(std::move(runs)) {
  for (const RunTimes& run : runs_) steps_ += sum_of(run.steps);
  // The blocks of runs with different numbers of steps do not hold the same work.
  if (std::ranges::any_of(runs_, [&](const RunTimes& run) { return run.steps != runs_.front().steps; })) {
    std::ranges::for_each(runs_, join_blocks);
  }
  std::vector<size_t> all(runs_.size());
  std::iota(all.begin(), all.end(), 0);
  choose_among(all);
  if (all.size() < kMinRunsToDropOne) return;
  const std::vector<double> slowness = levels();
  all.erase(all.begin() + (std::ranges::max_element(slowness) - slowness.begin()));
  choose_among(all);
}

void Side::choose_among(std::vector<size_t> runs) {
  chosen_.clear();
  for (size_t block = 0; block < runs_.front().steps.size(); ++block) {
    std::ranges::sort(runs, {}, [&](size_t run) { return std::pair(runs_[run].total_ns[block], run); });
    chosen_.push_back({runs[(runs.size() - 1) / 2], runs[runs.size() / 2]});
  }
}

const std::vector<double>* Side::blocks_of(const RunTimes& run, const RowKey& key) {
  const auto row = run.rows.find(key);
  return row != run.rows.end() ? &row->second.blocks_ns : nullptr;
}

double Side::combined(const Pick& pick) const {
  std::vector<const std::vector<double>*> lists(runs_.size());
  std::ranges::transform(runs_, lists.begin(), pick);
  double ns = 0;
  for (size_t block = 0; block < chosen_.size(); ++block) {
    for (const size_t run : chosen_[block]) {
      ns += lists[run] != nullptr ? (*lists[run])[block] / static_cast<double>(chosen_[block].size()) : 0;
    }
  }
  return ns / sum_of(runs_.front().steps);
}

std::vector<double> Side::samples(const Pick& pick) const {
  std::vector<double> samples;
  for (const RunTimes& run : runs_) {
    const std::vector<double>* blocks_ns = pick(run);
    if (runs_.size() > 1) {
      samples.push_back(blocks_ns != nullptr ? sum_of(*blocks_ns) / sum_of(run.steps) : 0);
      continue;
    }
    for (size_t block = 0; block < run.steps.size(); ++block) {
      samples.push_back(blocks_ns != nullptr ? (*blocks_ns)[block] / run.steps[block] : 0);
    }
  }
  return samples;
}

double Side::calls(const RowKey& key) const {
  double calls = 0;
  for (const RunTimes& run : runs_) {
    if (const auto row = run.rows.find(key); row != run.rows.end()) calls += static_cast<double>(row->second.calls);
  }
  return calls / steps_;
}

double Side::block_ns(size_t block) const {
  return (runs_[chosen_[block][0]].total_ns[block] + runs_[chosen_[block][1]].total_ns[block]) / 2;
}

double Side::typical_ns() const {
  std::vector<double> steps_ns(chosen_.size());
  for (size_t block = 0; block < chosen_.size(); ++block)
    steps_ns[block] = block_ns(block) / runs_.front().steps[block];
  return quantile(std::move(steps_ns), 0.5);
}

std::vector<double> Side::mean_levels() const {
  std::vector<double> levels = total_samples();
  for (double& level : levels) level = std::log1p(level) - std::log1p(total_ns());
  return levels;
}

std::vector<double> Side::levels() const {
  std::vector<double> levels;
  for (const RunTimes& run : runs_) {
    std::vector<double> logs;
    for (size_t block = 0; block < chosen_.size(); ++block) {
      logs.push_back(std::log1p(run.total_ns[block]) - std::log1p(block_ns(block)));
    }
    levels.push_back(quantile(std::move(logs), 0.5));
  }
  return levels;
}

}  // namespace opscope::analysis

#include "analysis/diff/diff.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "analysis/diff/function_changes.hpp"
#include "analysis/diff/noise.hpp"
#include "analysis/diff/side.hpp"
#include "analysis/samples/function_table.hpp"
#include "base/failure.hpp"
#include "base/parallel.hpp"

namespace opscope::analysis {
namespace {

constexpr double kMinRealChange = 0.02;
constexpr double kLargeChange = 0.1;
constexpr size_t kRunsToSettle = 5;
constexpr double kMinChangeOfCalls = 0.1;
constexpr double kMinShareOfCalls = 0.005;
constexpr size_t kMinStepsToSpareOne = 50;

struct Run {
  trace::Trace* trace;
  std::vector<trace::Steps> steps{};  // By process. Empty if the whole run is compared.
  bool is_one_stretch = false;        // Its steps are joined, so that only the start-up is left out.

  size_t count() const {
    if (is_one_stretch) return 0;
    size_t count = 0;
    for (const trace::Steps& own : steps) count += own.steady().size();
    return count;
  }
  const trace::Steps& main() const {
    return *std::ranges::max_element(steps, {}, [](const trace::Steps& own) { return own.steady().size(); });
  }
};

void find_steps_of(Run& run, bool needs_loop) {
  run.steps.clear();
  for (size_t process = 0; process < run.trace->processes().size(); ++process) {
    run.steps.push_back(run.trace->steps_of(process, needs_loop));
  }
}

// Steps that were found, and not marked, can be compared only if the same thing was found in both runs.
bool are_comparable(const Run& one, const Run& other) {
  using Basis = trace::Steps::Basis;
  const trace::Steps& steps = one.main();
  if (one.count() == 0 || steps.basis != other.main().basis) return false;
  if (steps.basis == Basis::kOperators) {
    return (steps.name == other.main().name && steps.operators_per_run == other.main().operators_per_run) ||
           (4 * one.count() < 5 * other.count() && 4 * other.count() < 5 * one.count());
  }
  return steps.basis != Basis::kScope || steps.name == other.main().name;
}

// A slow first step is left out with the start-up. That is fair to the other run only if it is one step of many.
bool has_clear_start_up(const Run& run) {
  return run.count() >= kMinStepsToSpareOne || (run.count() > 0 && run.main().list.front().is_steady());
}

void join_steps(Run& run) {
  run.is_one_stretch = true;
  for (trace::Steps& own : run.steps) {
    if (own.steady().empty()) continue;
    trace::Step all{0, {own.steady().front().host.from_ns, own.host_window().to_ns}};
    all.begin_ns = own.steady().front().begin_ns;
    all.end_ns = own.whole_window().to_ns;
    trace::Steps joined;
    joined.list = {all};
    joined.unlinked = std::move(own.unlinked);
    own = std::move(joined);
  }
}

void find_common_steps(std::vector<Run>& runs) {
  in_parallel(runs.size(), [&](size_t at) { find_steps_of(runs[at], false); });
  if (std::ranges::any_of(runs,
                          [&](const Run& run) { return run.main().are_calls != runs.front().main().are_calls; })) {
    for (Run& run : runs) find_steps_of(run, true);
  }
  if (std::ranges::all_of(runs, [&](const Run& run) { return are_comparable(run, runs.front()); })) return;
  const bool joins = std::ranges::all_of(runs, has_clear_start_up);
  for (Run& run : runs) joins ? join_steps(run) : run.steps.clear();
}

const RowTimes& row_in(const Side& side, const RowKey& key) {
  static const RowTimes kNothing;
  const auto row = side.runs().front().rows.find(key);
  return row != side.runs().front().rows.end() ? row->second : kNothing;
}

bool is_counted_work(const RowKey& key) {
  return key.category != kRestCategory && key.category != trace::name_of(trace::Category::kGarbageCollection);
}

class Comparison {
 public:
  Comparison(const Side& before, const Side& after, Diff& result) : before_(before), after_(after), result_(result) {}

  void compare_rows() {
    std::set<RowKey> keys;
    for (const Side* side : {&before_, &after_}) {
      for (const RunTimes& run : side->runs()) {
        for (const auto& [key, row] : run.rows) keys.insert(key);
      }
    }
    std::vector<EstimatePair> pairs;
    for (const RowKey& key : keys) {
      const TimeChange change{whole_ns(before_.row_ns(key)), whole_ns(after_.row_ns(key))};
      if (key.category == kRestCategory && change.before_ns == 0 && change.after_ns == 0) continue;
      result_.rows.push_back({key, change});
      pairs.push_back(estimate(key));
    }
    // With several runs, the machine's drift is a part of the noise between them.
    if (!has_several_runs()) drift_ = drift_of(pairs, before_.total_ns());
    for (size_t index = 0; index < pairs.size(); ++index) {
      TimeChange& change = result_.rows[index].self;
      const int direction =
          change.before_ns < 0 || change.after_ns < 0 ? 0 : judge_row(pairs[index], drift_, before_.total_ns());
      change.significant = direction * (change.after_ns - change.before_ns) > 0 || follows_calls(result_.rows[index]);
      accounted_ns_ += change.significant ? static_cast<double>(change.after_ns - change.before_ns) : 0;
    }
  }

  void judge_total(const DiffQuery& query) {
    TimeChange& total = result_.total = {whole_ns(before_.total_ns()), whole_ns(after_.total_ns())};
    result_.step_time = {whole_ns(before_.clock_ns()), whole_ns(after_.clock_ns())};
    result_.noise =
        has_several_runs()
            ? noise_of_runs()
            : noise_of_one_run({estimate_from(before_.total_samples()), estimate_from(after_.total_samples())}, drift_);
    const double size = static_cast<double>(total.size_ns()) /
                        static_cast<double>(std::max<int64_t>(std::min(total.before_ns, total.after_ns), 1));
    // A machine that is slower slows every row alike. So one run a side can show a change that only some rows make.
    const bool is_accounted_for = !has_several_runs() && total.size_ns() > 0 &&
                                  accounted_ns_ / static_cast<double>(total.after_ns - total.before_ns) > 0.5;
    const double limit = query.fail_above.value_or(kLargeChange);
    total.significant = size > std::min(kMinRealChange, limit) && (size > result_.noise || is_accounted_for);
    if (total.significant) {
      result_.verdict = total.after_ns > total.before_ns ? Verdict::kSlower : Verdict::kFaster;
    } else if (size > kLargeChange || total.share() > limit) {
      result_.verdict = Verdict::kUnsure;
      result_.to_settle = how_to_settle(size);
    }
  }

 private:
  bool has_several_runs() const { return before_.runs().size() > 1 && after_.runs().size() > 1; }

  // A change of most steps is judged by the runs' median steps, which stalls do not move. A change of only a few steps
  // looks like stalls, so it is judged by the runs' means.
  double noise_of_runs() const {
    const double change_ns = after_.total_ns() - before_.total_ns();
    const double typical_change_ns = after_.typical_ns() - before_.typical_ns();
    return typical_change_ns * change_ns >= change_ns * change_ns / 2
               ? noise_between_runs(before_.levels(), after_.levels())
               : noise_between_runs(before_.mean_levels(), after_.mean_levels());
  }

  // No machine changes how often a row is called. So if its time changed along with that, the change is real.
  bool follows_calls(const DiffRow& row) const {
    const double before = before_.calls(row.key);
    const double after = after_.calls(row.key);
    if (result_.steps_before == 0 || result_.steps.are_calls || !is_counted_work(row.key) || before == 0 ||
        after == 0 || static_cast<double>(row.self.size_ns()) < kMinShareOfCalls * before_.total_ns()) {
      return false;
    }
    const double more_calls = std::log(after / before);
    const double more_time = std::log1p(row.self.share());
    return std::abs(more_calls) > kMinChangeOfCalls && more_time / more_calls > 0.25 && more_time / more_calls < 2;
  }

  EstimatePair estimate(const RowKey& key) const {
    const EstimatePair pair{estimate_from(before_.row_samples(key)), estimate_from(after_.row_samples(key))};
    if (before_.total_samples().size() > 1 || after_.total_samples().size() > 1) return pair;
    return estimate_whole_runs(row_in(before_, key), row_in(after_, key),
                               key.category == trace::name_of(trace::Category::kGarbageCollection));
  }

  std::string how_to_settle(double size) const {
    if (!has_several_runs()) {
      return fmt::format("Record {} runs a side, taking turns, and pass them as --before RUN... --after RUN...{}",
                         kRunsToSettle,
                         result_.steps_before == 0 ? " Marking the steps with opscope.step() also helps." : "");
    }
    // The noise falls with the root of the number of runs.
    const size_t runs = std::min(before_.runs().size(), after_.runs().size());
    const double needed = static_cast<double>(runs) * std::pow(result_.noise / size, 2);
    return fmt::format("Record about {:.0f} runs a side, taking turns, or use a quieter machine.",
                       runs < kRunsToSettle ? kRunsToSettle : std::min(std::ceil(needed) + 1, 100.0));
  }

  const Side& before_;
  const Side& after_;
  Diff& result_;
  Drift drift_;
  double accounted_ns_ = 0;
};

// Also notes in `result` what was read.
std::pair<Side, Side> time_sides(std::span<const Run> runs, size_t runs_before, GroupBy by,
                                 const trace::Progress& progress, Diff& result) {
  std::array<std::vector<RunTimes>, 2> times;
  for (size_t at = 0; at < runs.size(); ++at) {
    const bool is_before = at < runs_before;
    RunTimes run = time_run(*runs[at].trace, by, runs[at].steps, trace::part_of(progress, at, runs.size()));
    if (!run.has_spans && !result.empty_run) result.empty_run = at;
    result.has_timeline &= run.has_timeline;
    (is_before ? result.steps_before : result.steps_after) += runs[at].count();
    result.files.push_back(std::move(run.file_infos));
    times[is_before ? 0 : 1].push_back(std::move(run));
  }
  return {Side(std::move(times[0])), Side(std::move(times[1]))};
}

std::vector<DiffRow> compare_functions_of(std::span<const Run> before, std::span<const Run> after) {
  std::array<FunctionTimes, 2> times;
  std::array<double, 2> counts{};
  for (size_t side = 0; side < 2; ++side) {
    for (const Run& run : side == 0 ? before : after) {
      add_function_times(*run.trace, run.steps, times[side]);
      counts[side] += static_cast<double>(std::max<size_t>(run.count(), 1));
    }
  }
  return compare_functions(times[0], counts[0], times[1], counts[1]);
}

TimeChange rest_of(const TimeChange& whole, std::span<const DiffRow> rows) {
  TimeChange rest{whole.before_ns, whole.after_ns};
  for (const auto& [key, self] : rows) rest = {rest.before_ns - self.before_ns, rest.after_ns - self.after_ns};
  return rest;
}

void use_functions_as_rows(Diff& result) {
  result.rows = std::exchange(result.functions, {});
  if (trace::FileInfo& first = result.files.front().front(); result.rows.empty()) {
    first.warnings.push_back("one of the runs has no Python stacks to group by; " + how_to_get_stacks(first));
    return;
  }
  result.rows.push_back({{"(not sampled, or on several threads at once)", std::string(kRestCategory)},
                         rest_of(result.total, result.rows)});
}

// A recording that names no hook is from before there was a direct one.
void warn_of_different_hooks(Diff& result) {
  std::set<std::string> hooks;
  for (const std::vector<trace::FileInfo>& run : result.files) {
    const auto hook = run.front().metadata.find("hook");
    if (run.front().format == "opscope") hooks.insert(hook != run.front().metadata.end() ? hook->second : "callback");
  }
  if (hooks.size() < 2) return;
  result.files.front().front().warnings.emplace_back(
      "the runs were recorded with different hooks, and hook=callback makes each operator about 0.2 us longer; record "
      "them with the same --hook");
}

}  // namespace

Diff diff(std::span<trace::Trace> before, std::span<trace::Trace> after, const DiffQuery& query,
          const trace::Progress& progress) {
  if (query.by == GroupBy::kStep)
    throw BadUsage("a diff cannot be grouped by step; `opscope summary --by step` lists a run's steps");
  if (before.empty() || after.empty()) throw BadUsage("a diff needs at least one run on each side");
  std::vector<Run> runs;
  for (const std::span<trace::Trace> side : {before, after}) {
    for (trace::Trace& trace : side) runs.push_back({&trace});
  }
  for (const Run& run : query.by == GroupBy::kFunction ? std::span(runs) : std::span<Run>())
    run.trace->require_timeline();
  find_common_steps(runs);

  Diff result;
  result.by = query.by;
  result.runs_before = before.size();
  result.leaves_out_start_up = runs.front().is_one_stretch;
  if (runs.front().count() > 0) result.steps = StepKind(runs.front().main());
  const GroupBy judged_by = query.by == GroupBy::kKernel ? query.by : GroupBy::kOperator;
  const auto [old_side, new_side] = time_sides(runs, before.size(), judged_by, progress, result);
  Comparison comparison(old_side, new_side, result);
  comparison.compare_rows();
  comparison.judge_total(query);
  // The verdict comes from the operators, so that it does not depend on how the rows are grouped.
  if (query.by != judged_by && query.by != GroupBy::kFunction) {
    Diff grouped;
    const auto [old_groups, new_groups] = time_sides(runs, before.size(), query.by, progress, grouped);
    grouped.steps = result.steps;
    Comparison(old_groups, new_groups, grouped).compare_rows();
    result.rows = std::move(grouped.rows);
    result.files = std::move(grouped.files);
  }

  if (query.by == GroupBy::kOperator || query.by == GroupBy::kFunction) {
    result.functions = compare_functions_of(std::span(runs).first(before.size()), std::span(runs).last(after.size()));
  }
  warn_of_different_hooks(result);
  if (query.by == GroupBy::kFunction) use_functions_as_rows(result);
  std::ranges::stable_sort(result.rows, std::greater(),
                           [](const DiffRow& row) { return std::pair(row.self.size_ns(), row.self.after_ns); });
  result.shows_all_rows = query.top != 0;
  if (query.top != 0 && query.top < result.rows.size()) {
    result.rows_left_out = result.rows.size() - query.top;
    result.rows.resize(query.top);
    result.left_out = rest_of(result.total, result.rows);
  }
  return result;
}

}  // namespace opscope::analysis

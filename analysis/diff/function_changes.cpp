#include "analysis/diff/function_changes.hpp"

#include <algorithm>
#include <cmath>

#include "analysis/samples/blame.hpp"
#include "analysis/wording.hpp"

namespace opscope::analysis {
namespace {

constexpr double kSamplingErrors = 4;
// The machine's speed differs between runs, so a function must change by a quarter, and by a twentieth of all the time.
constexpr double kMinFunctionChange = 0.25;
constexpr double kMinFunctionShare = 0.05;

struct FunctionTime {
  double ns = 0;
  double variance = 0;  // Of `ns`, from sampling.
};

struct FunctionTimes {
  std::map<std::string, FunctionTime> whole_run;
  std::map<std::string, FunctionTime> in_steps;
  size_t steps = 0;
};

// Rows are matched by name and file name, because the lines move when the code is edited.
void add_process(const trace::Samples& samples, const std::vector<int64_t>& starts_ns, FunctionTimes& times) {
  const Blamer blamer(samples);
  const trace::Window steps =
      starts_ns.size() > 1 ? trace::Window{starts_ns.front(), starts_ns.back()} : trace::Window{0, 0};
  times.steps += starts_ns.size() > 1 ? starts_ns.size() - 1 : 0;
  std::map<uint32_t, std::pair<FunctionTime, FunctionTime>> by_function;
  for (const trace::SampledThread& thread : samples.threads) {
    for (const trace::Sample& sample : thread.samples) {
      const bool is_background_wait = is_blocked(sample.state) && thread.tid != samples.pid;
      if (sample.stack == 0 || is_background_wait || blamer.is_idle(sample)) continue;
      auto& [whole, in_steps] = by_function[samples.frames[blamer.blame(sample.stack).frame].function];
      const double period_ns = sample.count > 0 ? static_cast<double>(sample.length_ns()) / sample.count : 0;
      const auto add = [&](FunctionTime& time, int64_t ns) {
        time = {time.ns + static_cast<double>(ns), time.variance + static_cast<double>(ns) * period_ns};
      };
      const trace::Window shared = steps.intersect({sample.begin_ns, sample.end_ns});
      add(whole, sample.length_ns());
      add(in_steps, std::max<int64_t>(shared.to_ns - shared.from_ns, 0));
    }
  }
  for (const auto& [index, both] : by_function) {
    CodeLocation where = definition_of(samples.functions[index]);
    where.line = 0;
    for (auto [table, time] : {std::pair(&times.whole_run, both.first), std::pair(&times.in_steps, both.second)}) {
      if (time.ns == 0) continue;
      FunctionTime& sum = (*table)[describe(where)];
      sum = {sum.ns + time.ns, sum.variance + time.variance};
    }
  }
}

// If a function is missing from the new run, and that has one other function of its name, its file was renamed.
void follow_renamed_files(std::map<std::string, FunctionTime>& old_times,
                          const std::map<std::string, FunctionTime>& new_times) {
  for (const auto& [name, time] : std::map(old_times)) {
    const std::string start = name.substr(0, name.find(" (")) + " (";
    const auto is_namesake = [&](const auto& entry) {
      return entry != new_times.end() && entry->first.starts_with(start);
    };
    const auto namesake = new_times.lower_bound(start);
    if (!is_namesake(namesake) || is_namesake(std::next(namesake)) || old_times.contains(namesake->first)) continue;
    old_times.erase(name);
    old_times[namesake->first] = time;
  }
}

FunctionTimes function_times_of(trace::Trace& trace) {
  FunctionTimes times;
  for (size_t process = 0; process < trace.processes().size(); ++process) {
    add_process(trace.read_samples(process), trace.step_starts_of(process), times);
  }
  return times;
}

}  // namespace

FunctionChanges compare_functions(trace::Trace& before, trace::Trace& after) {
  FunctionTimes old_run = function_times_of(before);
  FunctionTimes new_run = function_times_of(after);
  FunctionChanges changes;
  if (old_run.whole_run.empty() || new_run.whole_run.empty()) return changes;
  const bool per_step = old_run.steps >= 2 && new_run.steps >= 2;
  if (per_step) std::tie(changes.steps_before, changes.steps_after) = std::pair(old_run.steps, new_run.steps);
  auto& old_times = per_step ? old_run.in_steps : old_run.whole_run;
  auto& new_times = per_step ? new_run.in_steps : new_run.whole_run;
  const auto old_count = static_cast<double>(std::max<size_t>(changes.steps_before, 1));
  const auto new_count = static_cast<double>(std::max<size_t>(changes.steps_after, 1));
  follow_renamed_files(old_times, new_times);
  double all_ns = 0;
  for (const auto& [name, time] : old_times) all_ns += time.ns / old_count;
  for (const auto& [name, time] : new_times) old_times[name];
  for (const auto& [name, old_time] : old_times) {
    const FunctionTime& new_time = new_times[name];
    const double old_ns = old_time.ns / old_count;
    const double new_ns = new_time.ns / new_count;
    const double error_ns =
        std::hypot(std::sqrt(old_time.variance) / old_count, std::sqrt(new_time.variance) / new_count);
    const double least_ns = std::max(
        {kSamplingErrors * error_ns, kMinFunctionChange * std::min(old_ns, new_ns), kMinFunctionShare * all_ns});
    changes.rows.push_back({{name, std::string(name_of(trace::Category::kPython))},
                            {whole_ns(old_ns), whole_ns(new_ns), std::abs(new_ns - old_ns) > least_ns}});
  }
  std::ranges::stable_sort(changes.rows, std::greater(), [](const DiffRow& row) { return row.self.size_ns(); });
  return changes;
}

}  // namespace opscope::analysis

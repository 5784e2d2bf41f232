#include "analysis/diff/function_changes.hpp"

#include <algorithm>
#include <cmath>

#include "analysis/samples/blame.hpp"
#include "analysis/wording.hpp"
#include "base/interval_set.hpp"

namespace opscope::analysis {
namespace {

constexpr double kSamplingErrors = 4;
// The machine's speed differs between runs, so a function must change by a quarter, and by a twentieth of all the time.
constexpr double kMinFunctionChange = 0.25;
constexpr double kMinFunctionShare = 0.05;

void add_process(const trace::Samples& samples, const trace::Steps* steps, FunctionTimes& times) {
  const Blamer blamer(samples);
  IntervalSet steady;
  for (const trace::Step& step : steps != nullptr ? steps->steady() : std::span<trace::Step>())
    steady.add(step.host.from_ns, step.host.to_ns);
  steady.close();
  std::map<uint32_t, FunctionTime> by_function;
  for (const trace::SampledThread& thread : samples.threads) {
    for (const trace::Sample& sample : thread.samples) {
      const bool works_for_call =
          steps != nullptr && steps->overlap && steps->owner_of(thread.tid, sample.end_ns - 1) != trace::Steps::kNone;
      const bool is_background_wait = is_blocked(sample.state) && thread.tid != samples.pid && !works_for_call;
      if (sample.stack == 0 || is_background_wait || blamer.is_idle(sample)) continue;
      const double ns =
          steps != nullptr ? steady.within_ns(sample.begin_ns, sample.end_ns) : static_cast<double>(sample.length_ns());
      FunctionTime& time = by_function[samples.frames[blamer.blame(sample.stack).frame].function];
      time = {time.ns + ns,
              time.variance + (sample.count > 0 ? ns * static_cast<double>(sample.length_ns()) / sample.count : 0)};
    }
  }
  for (const auto& [index, time] : by_function) {
    if (time.ns == 0) continue;
    CodeLocation where = definition_of(samples.functions[index]);
    where.line = 0;
    FunctionTime& sum = times[describe(where)];
    sum = {sum.ns + time.ns, sum.variance + time.variance};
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

}  // namespace

void add_function_times(trace::Trace& trace, const std::vector<trace::Steps>& steps, FunctionTimes& times) {
  for (size_t process = 0; process < trace.processes().size(); ++process) {
    add_process(trace.read_samples(process), steps.empty() ? nullptr : &steps[process], times);
  }
}

std::vector<DiffRow> compare_functions(FunctionTimes old_times, double old_count, FunctionTimes new_times,
                                       double new_count) {
  std::vector<DiffRow> rows;
  if (old_times.empty() || new_times.empty()) return rows;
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
    rows.push_back({{name, std::string(name_of(trace::Category::kPython))},
                    {whole_ns(old_ns), whole_ns(new_ns), std::abs(new_ns - old_ns) > least_ns}});
  }
  std::ranges::stable_sort(rows, std::greater(), [](const DiffRow& row) { return row.self.size_ns(); });
  return rows;
}

}  // namespace opscope::analysis

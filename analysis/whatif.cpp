#include "analysis/whatif.hpp"

#include <fmt/ranges.h>

#include "analysis/explain/explain.hpp"
#include "analysis/explain/job.hpp"
#include "analysis/wording.hpp"
#include "base/failure.hpp"
#include "base/parallel.hpp"

namespace opscope::analysis {
namespace {

std::vector<Change> changes_for(trace::Trace& trace, const WhatIfQuery& query, const trace::Progress& progress) {
  std::vector<Change> changes;
  changes.reserve(query.speed_ups.size());
  for (const std::string& text : query.speed_ups) changes.push_back(parse_speed_up(text));
  std::optional<Explanation> explanation;
  for (const std::string& cause : query.causes) {
    if (const Change change = parse_cause(cause); !change.needs_finding()) {
      changes.push_back(change);
      continue;
    }
    if (!explanation) explanation = explain(trace, progress);
    const size_t before = changes.size();
    for (const Finding& finding : explanation->findings) {
      if (finding.kind == cause) changes.push_back(*fix_for(finding));
    }
    if (changes.size() == before)
      throw Failure("there is no `{}` to remove: `opscope explain` has no such finding for this trace", cause);
  }
  return changes;
}

// Names what takes most time, for a user whose pattern matched nothing.
std::string examples_in(const CriticalPath& path) {
  std::vector<std::string> names;
  for (const auto list :
       {&CriticalPath::operators, &CriticalPath::kernels, &CriticalPath::modules, &CriticalPath::functions}) {
    for (const PathRow& row : std::span(path.*list).first(std::min<size_t>((path.*list).size(), 2)))
      names.push_back(row.code.function.empty() ? row.name : row.code.function);
  }
  return names.empty() ? "" : fmt::format("; some that it has are {}", fmt::join(names, ", "));
}

std::vector<std::string> assumptions_for(const JobReplay& job, const std::vector<Change>& changes) {
  const Timeline& first = job.timeline(0);
  std::vector<std::string> all{
      "Everything else takes as long as it did, also work that shared a core or the device with what changed. A wait "
      "for "
      "something that is not in the trace keeps its length."};
  const auto has = [&](Change::Target target) { return std::ranges::count(changes, target, &Change::target) > 0; };
  const auto reaches_function = [&](const Change& change) {
    return change.target == Change::Target::kPattern && Reach(first, change).reaches_function();
  };
  if (first.samples.are_estimates && (has(Change::Target::kFunction) || std::ranges::any_of(changes, reaches_function)))
    all.emplace_back("A function's time is estimated from samples.");
  if (first.file_info.format != "opscope")
    all.emplace_back(
        "The host's times include the cost of the profiler that made the trace, so a job without it gains less from a "
        "faster host.");
  if (hides_operators(first.file_info))
    all.emplace_back("Some operators were not recorded, and count as the span around them.");
  for (const Change& change : changes) {
    if (change.target == Change::Target::kPattern && Reach(first, change).misses_submodules()) {
      all.push_back(
          fmt::format("The trace has several models, so '{}' takes only the operators directly in its model. Give the "
                      "paths of the modules inside it too.",
                      change.pattern));
    }
  }
  if (first.steps.are_calls) all.emplace_back("The time between calls stays as it was, and no call waits in a queue.");
  if (first.workers.count > 0)
    all.emplace_back(
        "In the DataLoader's workers, a pattern matches only functions. Their pace is a limit for the step.");
  return all;
}

// The processes that were not replayed are read too, so that the answer comes with all the trace's warnings.
std::vector<trace::FileInfo> file_infos_of(trace::Trace& trace, const JobReplay& job) {
  std::vector<trace::FileInfo> all(trace.processes().size());
  in_parallel(all.size(), [&](size_t process) {
    size_t index = 0;
    while (index < job.size() && job.timeline(index).process != process) ++index;
    trace::Consumer nothing;
    all[process] = index < job.size() ? job.timeline(index).file_info : trace.read_one(process, nothing);
  });
  return all;
}

}  // namespace

void WhatIfQuery::check() const {
  for (const std::string& text : speed_ups) parse_speed_up(text);
  for (const std::string& cause : causes) parse_cause(cause);
}

WhatIf what_if(trace::Trace& trace, const WhatIfQuery& query, const trace::Progress& progress) {
  trace.require_timeline();
  const std::vector<Change> changes = changes_for(trace, query, progress);
  std::vector<ReplayedProcess> processes = choose_processes(trace, steps_of_all(trace), changes);
  const auto decline = [](std::string_view reason) { throw Failure("cannot predict from this trace: {}", reason); };
  if (processes.empty()) decline(kNoStepsToReplay);
  JobReplay job(trace, std::move(processes), {}, progress);
  if (const std::string obstacle = obstacle_to_prediction(job); !obstacle.empty()) decline(obstacle);

  WhatIf result;
  for (const Change& change : changes) {
    WhatIf::Tried& tried = result.changes.emplace_back(WhatIf::Tried{change.text, {}});
    if (change.target != Change::Target::kPattern) continue;
    const double reached_ns = job.reached_ns(change);
    if (reached_ns == 0) {
      throw Failure("'{}' matches no operator, kernel, scope, module or function in the steps of this trace{}",
                    change.pattern, examples_in(describe_path(trace, job, job.unchanged().path)));
    }
    tried.reached_ns = static_cast<uint64_t>(reached_ns / static_cast<double>(job.step_count()));
  }
  const ReplayResult predicted = changes.empty() ? job.unchanged() : job.with(changes, true);
  const Timeline& first = job.timeline(0);
  result.kind = StepKind(first.steps);
  result.steps = job.step_count();
  if (job.size() > 1) result.process = process_title(trace.processes()[first.process]);
  result.measured_step_ns = static_cast<uint64_t>(job.measured_step_ns());
  result.replayed_step_ns = static_cast<uint64_t>(job.unchanged().step_ns);
  result.predicted_step_ns = static_cast<uint64_t>(predicted.step_ns);
  result.path = describe_path(trace, job, predicted.path);
  result.assumptions = assumptions_for(job, changes);
  result.assumptions.insert(result.assumptions.end(), result.path.assumptions.begin(), result.path.assumptions.end());
  result.file_infos = file_infos_of(trace, job);
  return result;
}

}  // namespace opscope::analysis

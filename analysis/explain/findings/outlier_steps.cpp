// The findings `outlier_step` and `occasional_work`: steps that took far longer than the others, and what was different
// in them.
#include <fmt/ranges.h>

#include <algorithm>

#include "analysis/explain/findings/findings.hpp"
#include "analysis/explain/step_contrast.hpp"
#include "analysis/step_words.hpp"
#include "analysis/wording.hpp"
#include "base/histogram.hpp"
#include "base/quantile.hpp"

namespace opscope::analysis {
namespace {

constexpr size_t kMinStepsToJudge = 4;
// How far above the median a step must be. A busy machine can deschedule the job for some milliseconds, so a step that
// ran the usual operators must be further above it than a step that did different work.
constexpr uint64_t kMinExcessNs = 2'000'000;
constexpr uint64_t kMinExcessOfSameWorkNs = 25'000'000;
constexpr uint64_t kGlaringExcessNs = 100'000'000;
constexpr size_t kMaxStepsNamed = 8;
constexpr size_t kMaxRequestKinds = 50;
constexpr size_t kMaxStepsListed = 200;
constexpr uint64_t kOccasionalPercent = 12;
constexpr unsigned kSameCodePercent = 10;
constexpr const char* kAdviceForPeriodicWork =
    "Move periodic work such as checkpoints and logging to another thread, do it less often, and batch inputs of "
    "similar size together.";

uint64_t distance_between(uint64_t a, uint64_t b) { return a > b ? a - b : b - a; }

// The trace's first step, and in a loop steps 0 and 1, may be warming up. A prefill is longer than a token by nature.
bool may_be_judged(const Job& job, const TimedStep& step) {
  return &step != &job.use.steps.front() && (step.number > 1 || job.stats.steps.are_calls) &&
         step.role == trace::Step::Role::kSteady;
}

// Returns the outliers, slowest first.
StepList outliers_among(const Job& job, const StepList& steps, const TimedStep& typical) {
  const uint64_t median_ns = typical.duration_ns();
  Distribution deviations;
  for (const TimedStep* step : steps) deviations.add(distance_between(step->duration_ns(), median_ns));
  const uint64_t usual_ns = std::max(median_ns, 8 * deviations.percentile(50));

  // If most steps run exactly the same number of operators, then even one more operator means different work.
  const auto alike = static_cast<size_t>(std::ranges::count(steps, typical.operators, &TimedStep::operators));
  const uint64_t leeway = reaches_percent(alike, steps.size(), 75) ? 0 : typical.operators / 10;
  StepList outliers;
  for (const TimedStep* step : steps) {
    if (!may_be_judged(job, *step) || step->duration_ns() <= median_ns) continue;
    const bool same_work = distance_between(step->operators, typical.operators) <= leeway;
    if (step->duration_ns() - median_ns >= std::max(usual_ns, same_work ? kMinExcessOfSameWorkNs : kMinExcessNs)) {
      outliers.push_back(step);
    }
  }
  std::stable_sort(outliers.begin(), outliers.end(),
                   [](const TimedStep* a, const TimedStep* b) { return a->duration_ns() > b->duration_ns(); });
  return outliers;
}

// Returns "step 7" or "steps 7, 9".
std::string name_steps(const StepList& steps) {
  std::vector<uint64_t> numbers;
  for (size_t at = 0; at < std::min(steps.size(), kMaxStepsNamed); ++at) numbers.push_back(steps[at]->number);
  std::sort(numbers.begin(), numbers.end());
  return fmt::format("step{} {}{}", steps.size() == 1 ? "" : "s", fmt::join(numbers, ", "),
                     steps.size() > numbers.size() ? fmt::format(" and {} more", steps.size() - numbers.size()) : "");
}

// Removes the outliers that a stall (data loading, garbage collection or recompilation) explains, and names them in the
// stall's finding, so that no time is reported twice.
void leave_to_stalls(StepList& outliers, const TimedStep& typical, std::vector<Finding>& findings) {
  for (Finding& finding : findings) {
    const auto stall =
        static_cast<size_t>(std::find(kStallKinds.begin(), kStallKinds.end(), finding.kind) - kStallKinds.begin());
    if (stall == kStalls) continue;
    const auto explained = std::stable_partition(outliers.begin(), outliers.end(), [&](const TimedStep* step) {
      const uint64_t extra_ns = step->stalls_ns[stall] - std::min(step->stalls_ns[stall], typical.stalls_ns[stall]);
      return !reaches_percent(extra_ns, step->duration_ns() - typical.duration_ns(), 50);
    });
    const StepList steps(explained, outliers.end());
    outliers.erase(explained, outliers.end());
    if (steps.empty()) continue;
    finding.message += fmt::format(", and made {} unusually slow", name_steps(steps));
  }
}

std::vector<StepSide> sides_with(const Job& job, const StepList& slow, uint64_t usual_ns) {
  std::vector<StepSide> sides(job.use.steps.size(), StepSide::kNeither);
  for (const TimedStep& step : steady_steps(job.use.steps)) {
    if (step.duration_ns() <= usual_ns) sides[job.index_of(step)] = StepSide::kUsual;
  }
  for (const TimedStep* step : slow) sides[job.index_of(*step)] = StepSide::kSlow;
  return sides;
}

// Says what the samples of the slow steps show, or returns "" if they show nothing that the operators would not.
std::string name_extra_work(const Job& job, const std::vector<StepSide>& sides, uint64_t cost_ns, Finding& finding) {
  std::vector<std::string> parts;
  bool are_all_new = true;
  for (const ExtraWork& work : find_extra_work(job, sides, cost_ns / 8)) {
    if ((!work.is_new && work.is_in_operators) || !job.is_measurable(4 * work.hotspot.ns)) continue;
    if (parts.empty()) finding.point_at(work.culprit().where, work.culprit().state, false);
    parts.push_back(work.text(job));
    are_all_new = are_all_new && work.is_new;
  }
  if (are_all_new && !parts.empty()) finding.evidence += " The usual steps spend next to no time there.";
  const auto [core_ns, gil_ns] = extra_waits_ns(job, sides);
  if (core_ns > cost_ns / 3) parts.push_back(fmt::format("about {} more waiting for a core", format_duration(core_ns)));
  if (gil_ns > cost_ns / 3) parts.push_back(fmt::format("about {} more waiting for the GIL", format_duration(gil_ns)));
  if (parts.empty()) return "";
  return fmt::format("{} spent {}", std::ranges::count(sides, StepSide::kSlow) == 1 ? "it" : "those steps",
                     fmt::join(parts, "; and "));
}

struct OccasionalWork {
  Finding finding;
  std::vector<StepSide> sides;
};

// Work that many steps do, such as an evaluation in every third, makes no outliers. It counts if the other steps do not
// run its function at all.
std::optional<OccasionalWork> find_occasional_work(const Job& job, const std::vector<Finding>& earlier) {
  const std::span<const TimedStep> steps = steady_steps(job.use.steps);
  std::vector<double> lengths_ns;
  for (const TimedStep& step : steps) lengths_ns.push_back(static_cast<double>(step.duration_ns()));
  const auto usual_ns = static_cast<uint64_t>(1.5 * quantile(lengths_ns, 0.25));
  StepList slow;
  for (const TimedStep& step : steps) {
    if (step.duration_ns() > usual_ns && may_be_judged(job, step)) slow.push_back(&step);
  }
  // The steps that restart a DataLoader's workers are in that finding already.
  if (std::ranges::count(earlier, "worker_restarts", &Finding::kind) > 0) {
    std::vector<bool> restarts(job.use.steps.size());
    for (const JobMoment& moment : job.steady) {
      if (moment.step != JobMoment::kNoStep && job.blamer.is_inside(moment.stack(), Blamer::kWorkerRestart))
        restarts[moment.step] = true;
    }
    std::erase_if(slow, [&](const TimedStep* step) { return restarts[job.index_of(*step)]; });
  }
  if (slow.size() < 2) return {};
  std::vector<StepSide> sides = sides_with(job, slow, usual_ns);
  std::vector<std::string> parts;
  Finding finding{"occasional_work", 0, "", fmt::format("The slow ones are {}.{}", name_steps(slow), job.basis()),
                  kAdviceForPeriodicWork};
  for (const ExtraWork& work : find_extra_work(job, sides, job.steady_ns * kOccasionalPercent / 100)) {
    if (!work.is_new || !job.is_measurable(work.hotspot.ns / 2)) continue;
    if (parts.empty()) finding.point_at(work.culprit().where, work.culprit().state, job.samples.are_estimates);
    parts.push_back(work.text(job));
    finding.cost_ns += work.hotspot.ns;
  }
  if (parts.empty()) return {};
  finding.message = fmt::format("{} of {} do work that the others do not ({} of the steps' time): {}",
                                format_count(slow.size()), count_of(steps.size(), "step"),
                                format_share(finding.cost_ns, job.steady_ns), fmt::join(parts, "; and "));
  return OccasionalWork{std::move(finding), std::move(sides)};
}

// Groups requests by their scope's name, such as the route. Those with a rare name are one group.
std::vector<StepList> kinds_of(const Job& job) {
  std::map<std::string_view, StepList> by_name;
  for (const TimedStep& step : steady_steps(job.use.steps)) {
    const bool is_named = job.stats.steps.has_several_names && step.arguments;
    by_name[is_named ? std::string_view(std::get<std::string>(step.arguments->front().value)) : ""].push_back(&step);
  }
  std::vector<StepList> kinds(1);
  for (auto& [name, steps] : by_name) {
    StepList& kind =
        steps.size() >= kMinStepsToJudge && kinds.size() < kMaxRequestKinds ? kinds.emplace_back() : kinds.front();
    kind.insert(kind.end(), steps.begin(), steps.end());
  }
  std::erase_if(kinds, [](const StepList& kind) { return kind.size() < kMinStepsToJudge; });
  return kinds;
}

StepList unexplained_outliers(const Job& job, const StepList& steps, const TimedStep& typical,
                              std::optional<uint64_t> slowed_to_ns, std::vector<Finding>& findings) {
  StepList outliers = outliers_among(job, steps, typical);
  leave_to_stalls(outliers, typical, findings);
  leave_to_restarts(job, typical.duration_ns(), outliers, findings);
  std::erase_if(outliers, [&](const TimedStep* step) { return step->duration_ns() < 2 * slowed_to_ns.value_or(0); });
  return outliers;
}

std::vector<StepSide> find_outlier_requests(trace::Trace& trace, size_t process, const Job& job,
                                            std::optional<uint64_t> slowed_to_ns, std::vector<Finding>& findings) {
  StepList all_outliers;
  for (StepList& kind : kinds_of(job)) {
    std::ranges::stable_sort(kind, {}, &TimedStep::duration_ns);
    const TimedStep& typical = *kind[(kind.size() - 1) / 2];
    const StepList outliers = unexplained_outliers(job, kind, typical, slowed_to_ns, findings);
    find_slow_requests(trace, process, job, kind, outliers, typical, findings);
    all_outliers.insert(all_outliers.end(), outliers.begin(), outliers.end());
  }
  if (all_outliers.empty() && !job.stats.steps.has_several_names) {
    std::optional<OccasionalWork> occasional = find_occasional_work(job, findings);
    if (!occasional) return {};
    findings.push_back(std::move(occasional->finding));
    return std::move(occasional->sides);
  }
  return sides_with(job, all_outliers, typical_step(steady_steps(job.use.steps)).duration_ns() * 3 / 2);
}

}  // namespace

std::vector<StepSide> find_outlier_steps(trace::Trace& trace, size_t process, const Job& job,
                                         std::optional<uint64_t> slowed_to_ns, std::vector<Finding>& findings) {
  const std::span<const TimedStep> steps = steady_steps(job.use.steps);
  if (steps.size() < kMinStepsToJudge) return {};
  if (job.stats.steps.are_calls && !job.steps_are_tokens()) {
    return find_outlier_requests(trace, process, job, slowed_to_ns, findings);
  }
  const TimedStep& typical = typical_step(steps);
  const uint64_t median_ns = typical.duration_ns();
  StepList all;
  for (const TimedStep& step : steps) all.push_back(&step);
  const StepList outliers = unexplained_outliers(job, all, typical, slowed_to_ns, findings);

  uint64_t cost_ns = 0;
  for (const TimedStep* step : outliers) cost_ns += step->duration_ns() - median_ns;
  const uint64_t excess_ns = outliers.empty() ? 0 : outliers.front()->duration_ns() - median_ns;
  const bool glaring = excess_ns >= kGlaringExcessNs && excess_ns / 4 >= median_ns;
  // If there is occasional work in many more steps, the outliers are only the slowest of those.
  std::optional<OccasionalWork> occasional = slowed_to_ns ? std::nullopt : find_occasional_work(job, findings);
  if (occasional && occasional->finding.cost_ns > 2 * cost_ns) {
    findings.push_back(std::move(occasional->finding));
    return std::move(occasional->sides);
  }
  if (!glaring && !reaches_percent(cost_ns / steps.size(), median_ns, 3)) return {};

  const TimedStep& slowest = *outliers.front();
  std::vector<StepSide> sides = sides_with(job, outliers, median_ns * 3 / 2);
  Finding finding{"outlier_step", cost_ns, "",
                  fmt::format("Step {} was compared with step {}, the median of {} steps.", slowest.number,
                              typical.number, format_count(steps.size())),
                  fmt::format("To see only this step, pass `{}` to `opscope summary` or `opscope export`. {}",
                              job.selection_of(slowest), kAdviceForPeriodicWork)};
  const std::vector<NameContrast> rows = contrast_steps(trace, process, job, slowest, typical);
  std::vector<std::string> differences = describe_differences(rows, excess_ns);
  if (std::string extra = name_extra_work(job, sides, cost_ns, finding); !extra.empty()) {
    // A scope that only the slow step has is the user's own name for that work.
    const auto scope = std::ranges::find_if(rows, [&](const NameContrast& row) {
      return row.category == trace::Category::kScope && row.typical.count == 0 &&
             2 * static_cast<uint64_t>(row.slow.total_ns) > excess_ns;
    });
    if (scope != rows.end()) extra = fmt::format("in the scope {}, {}", scope->name, extra);
    // On a busy machine, extra work also means more waiting for a core. That wait must not hide the work.
    if (finding.code) {
      differences.insert(differences.begin(), extra);
    } else {
      differences.front() += "; " + extra;
    }
  }
  // If the samples show the usual code in the slow steps, and that ran the usual operators, the machine is the likely
  // cause.
  if (!finding.code && job.is_measurable(job.steady_ns) && job.samples.taken > 0 &&
      slowest.operators == typical.operators) {
    const bool is_contended = std::ranges::count(findings, "core_contention", &Finding::kind) > 0;
    if (!glaring && (is_contended || !reaches_percent(cost_ns / steps.size(), median_ns, kSameCodePercent))) return {};
  }
  finding.message =
      fmt::format("Step {} is {} ({}, median {}): {}", number_and_arguments(slowest),
                  outliers.size() == 1 ? "an outlier" : fmt::format("the slowest of {} outliers", outliers.size()),
                  format_duration(slowest.duration_ns()), format_duration(median_ns), differences.front());
  if (differences.size() > 1) {
    finding.evidence +=
        fmt::format(" Other differences: {}.", fmt::join(differences.begin() + 1, differences.end(), "; "));
  }
  if (outliers.size() > 1) finding.evidence += fmt::format(" The outliers are {}.", name_steps(outliers));
  for (const TimedStep* step : std::span(outliers).first(std::min(outliers.size(), kMaxStepsListed)))
    finding.steps.push_back(*step);
  const bool names_function = finding.code.has_value();
  findings.push_back(std::move(finding));
  return names_function ? sides : std::vector<StepSide>();
}

}  // namespace opscope::analysis

// The finding `outlier_step`: steps that took far longer than the median step, and what was different in the slowest.
#include <fmt/ranges.h>

#include <algorithm>

#include "analysis/explain/findings/findings.hpp"
#include "analysis/explain/step_contrast.hpp"
#include "analysis/wording.hpp"
#include "base/histogram.hpp"

namespace opscope::analysis {
namespace {

constexpr size_t kMinStepsToJudge = 4;
// How far above the median a step must be. A busy machine can deschedule the job for some milliseconds, so a step that
// ran the usual operators must be further above it than a step that did different work.
constexpr uint64_t kMinExcessNs = 2'000'000;
constexpr uint64_t kMinExcessOfSameWorkNs = 25'000'000;
constexpr uint64_t kGlaringExcessNs = 100'000'000;
constexpr size_t kMaxStepsNamed = 8;

using StepList = std::vector<const TimedStep*>;

uint64_t distance_between(uint64_t a, uint64_t b) { return a > b ? a - b : b - a; }

// Returns the outliers, slowest first. The trace's first step and steps 0 and 1 never count: they may be warming up.
StepList outliers_among(const std::vector<TimedStep>& all, const TimedStep& typical) {
  const std::span<const TimedStep> steps = steady_steps(all);
  const uint64_t median_ns = typical.duration_ns();
  Distribution deviations;
  for (const TimedStep& step : steps) deviations.add(distance_between(step.duration_ns(), median_ns));
  const uint64_t usual_ns = std::max(median_ns, 8 * deviations.percentile(50));

  // If most steps run exactly the same number of operators, then even one more operator means different work.
  const auto alike = static_cast<size_t>(std::count_if(
      steps.begin(), steps.end(), [&](const TimedStep& step) { return step.operators == typical.operators; }));
  const uint64_t leeway = reaches_percent(alike, steps.size(), 75) ? 0 : typical.operators / 10;
  StepList outliers;
  for (const TimedStep& step : steps) {
    if (&step == &all.front() || step.number <= 1 || step.duration_ns() <= median_ns) continue;
    const bool same_work = distance_between(step.operators, typical.operators) <= leeway;
    if (step.duration_ns() - median_ns >= std::max(usual_ns, same_work ? kMinExcessOfSameWorkNs : kMinExcessNs)) {
      outliers.push_back(&step);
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

std::string describe_contrast(const NameContrast& row) {
  const std::string site = row.slow.site.empty() ? "" : fmt::format(" ({})", row.slow.site);
  if (row.typical.count == 0) {
    return fmt::format("{}{} took {}, and does not run in a typical step", row.name, site,
                       format_duration(static_cast<uint64_t>(row.slow.total_ns)));
  }
  std::string text =
      fmt::format("{}{} took {} longer", row.name, site, format_duration(static_cast<uint64_t>(row.extra_self_ns())));
  if (row.category == trace::Category::kScope) text += " outside its operators";
  if (row.slow.count != row.typical.count) {
    text += fmt::format(", in {} instead of {}", count_of(row.slow.count, "call"), format_count(row.typical.count));
  }
  if (row.slow.input_sizes != row.typical.input_sizes) {
    text += fmt::format(", on inputs {} instead of {}", row.slow.input_sizes, row.typical.input_sizes);
  }
  return text;
}

// Returns up to four phrases that say where a slow step's extra time went, in this order: time outside operators, the
// longest span that a typical step lacks (such as "checkpoint"), and the spans whose self time grew most.
std::vector<std::string> describe_differences(const std::vector<NameContrast>& rows, uint64_t excess_ns) {
  const auto matters = [&](int64_t ns, unsigned percent) {
    return ns > 0 && reaches_percent(static_cast<uint64_t>(ns), excess_ns, percent);
  };
  const NameContrast* newcomer = nullptr;
  int64_t in_spans_ns = 0;
  for (const NameContrast& row : rows) {
    in_spans_ns += row.extra_self_ns();
    if (row.typical.count > 0 || !matters(row.slow.total_ns, 30)) continue;
    if (newcomer == nullptr || row.slow.total_ns > newcomer->slow.total_ns) newcomer = &row;
  }
  std::vector<std::string> differences;
  const int64_t outside_ns = static_cast<int64_t>(excess_ns) - in_spans_ns;
  if (matters(outside_ns, 50)) {
    differences.push_back(
        fmt::format("an extra {} was spent outside any operator, for example in Python code, I/O or a sleep",
                    format_duration(static_cast<uint64_t>(outside_ns))));
  }
  if (newcomer != nullptr) differences.push_back(describe_contrast(*newcomer));
  for (const NameContrast& row : rows) {
    if (differences.size() == 4 || !matters(row.extra_self_ns(), 10)) break;
    if (&row != newcomer) differences.push_back(describe_contrast(row));
  }
  if (differences.empty()) differences.emplace_back("the extra time is spread over many operators");
  return differences;
}

}  // namespace

void find_outlier_steps(trace::Trace& trace, size_t process, const TimeUse& use, std::vector<Finding>& findings) {
  const std::span<const TimedStep> steps = steady_steps(use.steps);
  if (steps.size() < kMinStepsToJudge) return;
  const TimedStep& typical = typical_step(steps);
  const uint64_t median_ns = typical.duration_ns();
  StepList outliers = outliers_among(use.steps, typical);
  leave_to_stalls(outliers, typical, findings);
  if (outliers.empty()) return;

  uint64_t cost_ns = 0;
  for (const TimedStep* step : outliers) cost_ns += step->duration_ns() - median_ns;
  const TimedStep& slowest = *outliers.front();
  const uint64_t excess_ns = slowest.duration_ns() - median_ns;
  const bool glaring = excess_ns >= kGlaringExcessNs && excess_ns / 4 >= median_ns;
  if (!glaring && !reaches_percent(cost_ns / steps.size(), median_ns, 3)) return;

  const auto differences = describe_differences(contrast_steps(trace, process, slowest, typical), excess_ns);
  std::string evidence = fmt::format("Step {} was compared with step {}, the median of {} steps.", slowest.number,
                                     typical.number, format_count(steps.size()));
  if (differences.size() > 1) {
    evidence += fmt::format(" Other differences: {}.", fmt::join(differences.begin() + 1, differences.end(), "; "));
  }
  if (outliers.size() > 1) evidence += fmt::format(" The outliers are {}.", name_steps(outliers));
  findings.push_back(
      {"outlier_step", cost_ns,
       fmt::format("Step {} is {} ({}, median {}): {}", slowest.number,
                   outliers.size() == 1 ? "an outlier" : fmt::format("the slowest of {} outliers", outliers.size()),
                   format_duration(slowest.duration_ns()), format_duration(median_ns), differences.front()),
       evidence,
       fmt::format("To see only this step, pass `--steps {}` to `opscope summary` or `opscope export`. Move periodic "
                   "work such as checkpoints and logging to another thread, and batch inputs of similar size together.",
                   slowest.number)});
}

}  // namespace opscope::analysis

// The finding `slowdown`: the steps get slower as the job runs.
//
// The steps are divided into equal parts, and each part is represented by its lower quartile, which checkpoints and
// other slow steps do not move. A machine that merely gets busier slows everything alike. So a moderate slowdown counts
// only if one function or operator takes a larger share of a step than it did.
#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "analysis/explain/findings/findings.hpp"
#include "analysis/explain/step_contrast.hpp"
#include "analysis/wording.hpp"
#include "base/excess.hpp"
#include "base/quantile.hpp"

namespace opscope::analysis {
namespace {

constexpr size_t kParts = 8;
constexpr size_t kMinStepsPerPart = 3;
constexpr double kMinRatio = 1.35;
constexpr double kUnmistakableRatio = 2.5;
constexpr double kMinShareGained = 0.15;
constexpr uint64_t kMinSlowdownNs = 100'000'000;

using StepSpan = std::span<const TimedStep>;

double level_of(StepSpan steps) {
  std::vector<double> lengths_ns;
  lengths_ns.reserve(steps.size());
  for (const TimedStep& step : steps) lengths_ns.push_back(static_cast<double>(step.duration_ns()));
  return quantile(std::move(lengths_ns), 0.25);
}

const TimedStep& step_nearest(StepSpan steps, double ns) {
  return *std::ranges::min_element(
      steps, {}, [&](const TimedStep& step) { return std::abs(static_cast<double>(step.duration_ns()) - ns); });
}

// Returns the index of the first step from which the steps stay above `limit_ns`. Single fast steps are passed over.
size_t first_slow_step(StepSpan steps, double limit_ns) {
  size_t best = steps.size() - 1;
  for (int64_t at = std::ssize(steps) - 1, score = 0, best_score = 0; at >= 0; --at) {
    score += static_cast<double>(steps[static_cast<size_t>(at)].duration_ns()) > limit_ns ? 1 : -2;
    if (score > best_score) std::tie(best, best_score) = std::pair(static_cast<size_t>(at), score);
  }
  return best;
}

std::vector<StepSide> sides_of(const TimeUse& use, StepSpan early, StepSpan late) {
  std::vector<StepSide> sides(use.steps.size(), StepSide::kNeither);
  for (const TimedStep& step : early) sides[static_cast<size_t>(&step - use.steps.data())] = StepSide::kUsual;
  for (const TimedStep& step : late) sides[static_cast<size_t>(&step - use.steps.data())] = StepSide::kSlow;
  return sides;
}

uint64_t total_ns_of(StepSpan steps) {
  uint64_t ns = 0;
  for (const TimedStep& step : steps) ns += step.duration_ns();
  return ns;
}

// Whether one operator or scope, or the time outside them, has a clearly larger share of the late step.
bool has_shifted(const std::vector<NameContrast>& rows, const TimedStep& late, const TimedStep& early) {
  double outside = 0;
  double largest = 0;
  for (const NameContrast& row : rows) {
    const double gained = static_cast<double>(row.slow.self_ns) / static_cast<double>(late.duration_ns()) -
                          static_cast<double>(row.typical.self_ns) / static_cast<double>(early.duration_ns());
    outside -= gained;
    largest = std::max(largest, gained);
  }
  return std::max(largest, outside) >= kMinShareGained || late.operators > early.operators * 5 / 4;
}

}  // namespace

std::optional<uint64_t> find_slowdown(trace::Trace& trace, size_t process, const Job& job,
                                      std::vector<Finding>& findings) {
  const StepSpan steps = steady_steps(job.use.steps);
  const size_t size = steps.size() / kParts;
  // A request takes longer when more of them arrive, and each token has a longer text to attend to than the last.
  if (size < kMinStepsPerPart || job.stats.steps.overlap || job.steps_are_tokens()) return std::nullopt;
  std::array<double, kParts> levels_ns{};
  for (size_t part = 0; part < kParts; ++part) {
    levels_ns[part] = level_of(part + 1 < kParts ? steps.subspan(part * size, size) : steps.last(size));
  }
  const double before_ns = levels_ns.front();
  const double after_ns = levels_ns.back();
  // The job may fall back in one part at most, and must have been slower for more than the last part.
  double highest_ns = before_ns;
  size_t dips = 0;
  for (const double level_ns : levels_ns) {
    highest_ns = std::max(highest_ns, level_ns);
    if (highest_ns > kMinRatio * before_ns && level_ns < std::midpoint(before_ns, highest_ns)) ++dips;
  }
  if (dips > 1 || after_ns < std::max(kMinRatio * before_ns, std::midpoint(before_ns, highest_ns)) ||
      levels_ns[kParts - 2] < 1.15 * before_ns)
    return std::nullopt;

  const size_t since = first_slow_step(steps, before_ns + std::max(0.15 * before_ns, 0.05 * (after_ns - before_ns)));
  double cost_ns = 0;
  for (size_t at = since; at < steps.size(); ++at) {
    cost_ns += std::clamp(static_cast<double>(steps[at].duration_ns()) - before_ns, 0.0, 1.5 * after_ns - before_ns);
  }
  const StepSpan early = steps.first(size);
  const StepSpan late = steps.last(size);
  const std::vector<StepSide> sides = sides_of(job.use, early, late);
  const uint64_t extra_ns = excess(total_ns_of(late), total_ns_of(early));
  if (cost_ns < kMinSlowdownNs || 2 * extra_waits_ns(job, sides).first >= extra_ns) return std::nullopt;

  const TimedStep& early_step = step_nearest(early, before_ns);
  const TimedStep& late_step = step_nearest(late, after_ns);
  // A DataLoader that cannot keep up is fast at first, while the batches that it fetched ahead last.
  constexpr auto kLoading = static_cast<size_t>(Wait::kDataLoading);
  if (levels_ns[kParts / 2] > after_ns / kMinRatio &&
      std::ranges::count(findings, "data_loading", &Finding::kind) > 0 &&
      2 * excess(late_step.stalls_ns[kLoading], early_step.stalls_ns[kLoading]) >
          excess(late_step.duration_ns(), early_step.duration_ns())) {
    return std::nullopt;
  }
  const std::vector<NameContrast> rows = contrast_steps(trace, process, job, late_step, early_step);
  if (after_ns < kUnmistakableRatio * before_ns && !has_shifted(rows, late_step, early_step)) return std::nullopt;

  const auto differences = describe_differences(rows, excess(late_step.duration_ns(), early_step.duration_ns()));
  std::vector<ExtraWork> work = find_extra_work(job, sides, extra_ns * 2 / 5);
  std::erase_if(work, [&](const ExtraWork& one) { return !job.is_measurable(2 * one.hotspot.ns); });
  std::string what = differences.front();
  if (!work.empty()) {
    const Hotspot& hotspot = work.front().hotspot;
    const std::string inner = work.front().inner ? ", mostly in " + work.front().inner->text() : "";
    what = fmt::format("{} takes {}{} more in each step{}", hotspot.name(), job.about(),
                       format_duration(hotspot.ns / size), work.front().is_in_operators ? ", where " + what : inner);
  }
  Finding finding{
      "slowdown", static_cast<uint64_t>(cost_ns),
      fmt::format("The steps have been getting slower since step {}, from {} to {} ({:.1f} times as long): {}",
                  steps[since].number, format_duration(static_cast<uint64_t>(before_ns)),
                  format_duration(static_cast<uint64_t>(after_ns)), after_ns / before_ns, what),
      fmt::format("The last {} were compared with the first. In step {}, against step {}: {}.", count_of(size, "step"),
                  late_step.number, early_step.number, fmt::join(differences, "; ")),
      "Look there for something that grows: a list or tensor that each step appends to and then reads whole, hooks "
      "that "
      "are registered again and again, or a graph that is kept because a loss is stored without .detach()."};
  if (!work.empty()) finding.point_at(work.front().hotspot.where, work.front().hotspot.state, false);
  findings.push_back(std::move(finding));
  return static_cast<uint64_t>(after_ns);
}

}  // namespace opscope::analysis

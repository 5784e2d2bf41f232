// The finding `slow_function`: a Python function in which the job spends much of its time outside operators, or
// in operators that are no part of the training.
//
// Time goes first to the innermost function of the user's. What is too little for a finding there goes to that
// function's caller, so that a function is also found if it spreads its time over many small helpers.
#include <fmt/format.h>

#include "analysis/explain/findings/findings.hpp"
#include "analysis/explain/meanwhile.hpp"
#include "analysis/wording.hpp"
#include "base/interval_set.hpp"

namespace opscope::analysis {
namespace {

constexpr unsigned kSlowFunctionPercent = 15;
// The loop's own body, a copy and a model's calls are part of every healthy job, so they need a larger share.
constexpr unsigned kOrdinaryWorkPercent = 30;
constexpr unsigned kSideWorkPercent = 35;
constexpr uint64_t kMinNsWithoutSteps = 300'000'000;
constexpr size_t kMaxSlowFunctions = 3;
constexpr int kMaxCallerLevels = 4;

struct Suspect {
  const JobMoment* moment;
  Blame blame;
};

const char* advice_for(trace::ThreadState state, bool copies) {
  using State = trace::ThreadState;
  if (copies) return "Copy less, or less often. Reuse a buffer, keep one dtype and layout, or pass a view.";
  switch (state) {
    case State::kSleeping:
      return "Remove the sleep. If it polls for something, wait for an event, or poll on another thread.";
    case State::kWaitingForLock:
      return "Speed up whatever it waits for, hold the lock for less time, or let the other side work ahead.";
    case State::kWaitingForIo:
    case State::kWaitingForDisk:
    case State::kWaitingForChild:
    case State::kBlocked:
      return "Do not wait for it in the loop: move it to a background thread, fetch ahead, or do it less often.";
    default:
      return "Do this work less often or ahead of time, write it with tensor operators, or move it to another process.";
  }
}

class SlowFunctionFinder {
 public:
  SlowFunctionFinder(trace::Trace& trace, size_t process, const Job& job)
      : trace_(trace), process_(process), job_(job) {}

  // `is_ordinary` says that the suspects are pauses between operators, which only count at the higher threshold.
  void judge(std::vector<Suspect> suspects, bool is_ordinary) {
    for (int level = 0; level < kMaxCallerLevels && !suspects.empty(); ++level) {
      HotspotTally tally(job_.blamer);
      for (const Suspect& suspect : suspects) tally.add(suspect.blame, suspect.moment->own_time());
      for (const Hotspot& hotspot : tally.hotspots()) {
        if (!reaches_percent(hotspot.ns, job_.steady_ns, kSlowFunctionPercent) || found.size() == kMaxSlowFunctions)
          break;
        const auto rest =
            std::partition(suspects.begin(), suspects.end(), [&](const Suspect& one) { return is_in(one, hotspot); });
        const std::span<const Suspect> own(suspects.begin(), rest);
        if (!is_large_enough(hotspot, own, is_ordinary || level > 0)) continue;
        const std::string meanwhile = describe_others(hotspot, own);
        if (!may_be_idle(hotspot) || !meanwhile.empty()) found.push_back(describe(hotspot, own, meanwhile));
        suspects.erase(suspects.begin(), rest);
      }
      if (is_ordinary) return;
      for (Suspect& suspect : suspects) {
        const StackId caller = job_.blamer.users_caller(suspect.blame.frame);
        suspect.blame = {caller != 0 && !job_.blamer.is_in_loop(caller) ? caller : 0, 0};
      }
      std::erase_if(suspects, [](const Suspect& suspect) { return suspect.blame.frame == 0; });
    }
  }

  std::vector<Finding> found;

 private:
  bool is_in(const Suspect& suspect, const Hotspot& hotspot) const {
    return job_.samples.frames[suspect.blame.frame].function == job_.samples.frames[hotspot.frame].function;
  }

  static bool mostly_copies(const Hotspot& hotspot, std::span<const Suspect> own) {
    uint64_t copies_ns = 0;
    for (const Suspect& one : own)
      copies_ns += one.moment->mark.activity == Activity::kCopy ? one.moment->length_ns() : 0;
    return 2 * copies_ns > hotspot.ns;
  }

  // Such as the Python code of the optimizer, which a small model does not outweigh.
  bool is_mostly_torchs(std::span<const Suspect> own) const {
    return 2 * std::ranges::count_if(own,
                                     [&](const Suspect& one) {
                                       const StackId stack = one.moment->stack();
                                       return job_.blamer.ends_in_torch(stack) &&
                                              !job_.blamer.is_inside(stack, Blamer::kCopying) &&
                                              !is_blocked(one.moment->sample->state);
                                     }) >
           std::ssize(own);
  }

  bool is_large_enough(const Hotspot& hotspot, std::span<const Suspect> own, bool is_ordinary) const {
    const bool is_spread_over_loop = job_.blamer.is_in_loop(hotspot.frame) &&
                                     !reaches_percent(hotspot.line_ns, job_.steady_ns, kSlowFunctionPercent);
    const bool needs_more = is_ordinary || is_spread_over_loop || job_.use.steps.empty() ||
                            mostly_copies(hotspot, own) || is_mostly_torchs(own);
    return job_.is_measurable(hotspot.ns) &&
           (!job_.use.steps.empty() || !job_.samples.are_estimates || hotspot.ns >= kMinNsWithoutSteps) &&
           reaches_percent(hotspot.ns, job_.steady_ns, needs_more ? kOrdinaryWorkPercent : kSlowFunctionPercent);
  }

  // Without marks or scopes, a loop that waits on a queue or a socket may be a server that has nothing to do.
  bool may_be_idle(const Hotspot& hotspot) const {
    using State = trace::ThreadState;
    return (job_.use.steps.empty() || job_.stats.steps.are_inferred()) && job_.blamer.is_in_loop(hotspot.frame) &&
           (hotspot.state == State::kWaitingForLock || hotspot.state == State::kWaitingForIo);
  }

  std::string describe_others(const Hotspot& hotspot, std::span<const Suspect> own) const {
    if (!is_blocked(hotspot.state) || hotspot.state == trace::ThreadState::kSleeping) return "";
    IntervalSet waits;
    for (const Suspect& suspect : own) waits.add(suspect.moment->begin_ns, suspect.moment->end_ns);
    waits.close();
    return describe_meanwhile(trace_, process_, job_, waits, hotspot.state == trace::ThreadState::kWaitingForLock);
  }

  Finding describe(const Hotspot& hotspot, std::span<const Suspect> own, const std::string& meanwhile) const {
    const bool copies = mostly_copies(hotspot, own);
    const std::string doing =
        copies ? "copying tensors" + (hotspot.call.empty() ? "" : " in " + hotspot.call) : hotspot.doing();
    // An imported trace may know only the line where a function starts.
    std::string evidence =
        job_.samples.are_estimates
            ? fmt::format("Line {} of {} has {} of that time.", hotspot.where.line, shortened(hotspot.where.file, 400),
                          format_share(hotspot.line_ns, hotspot.ns))
            : fmt::format("The function is in {}.", shortened(hotspot.where.file, 400));
    if (const size_t steps = steady_steps(job_.use.steps).size(); steps > 1 && !job_.stats.steps.overlap) {
      evidence += fmt::format(" That is {} a step.", format_duration(hotspot.ns / steps));
    }
    if (!hotspot.caller.empty()) evidence += fmt::format(" It is called from {}.", hotspot.caller);

    Finding finding{"slow_function", hotspot.ns,
                    fmt::format("{} takes {}{} ({} of {}){}{}{}", hotspot.name(), job_.about(),
                                format_duration(hotspot.ns), format_share(hotspot.ns, job_.steady_ns), job_.whole(),
                                copies ? "" : " outside operators", doing.empty() ? "" : ", ", doing),
                    evidence + meanwhile + job_.basis(), advice_for(hotspot.state, copies)};
    finding.point_at(hotspot.where, copies ? trace::ThreadState::kRunning : hotspot.state, job_.samples.are_estimates);
    return finding;
  }

  trace::Trace& trace_;
  size_t process_;
  const Job& job_;
};

// Finds a function that runs costly operators beside the training itself, as for logging. A part of the model or the
// loss cannot take longer than the whole backward pass, so that is the test.
void find_side_work(const Job& job, const std::vector<const JobMoment*>& in_operators, std::vector<Finding>& findings) {
  HotspotTally tally(job.blamer);
  uint64_t backward_ns = 0;
  uint64_t model_ns = 0;
  for (const JobMoment* moment : in_operators) {
    const bool is_backward = job.blamer.is_inside(moment->stack(), Blamer::kBackward);
    const bool is_model = job.blamer.is_inside(moment->stack(), Blamer::kModel);
    backward_ns += is_backward ? moment->length_ns() : 0;
    model_ns += is_model ? moment->length_ns() : 0;
    if (!is_backward && !is_model) tally.add(moment->own_time());
  }
  const std::vector<Hotspot> hotspots = tally.hotspots();
  if (backward_ns == 0 || model_ns == 0 || hotspots.empty()) return;
  const Hotspot& top = hotspots.front();
  if (!job.blamer.is_users(top.frame) || top.ns < backward_ns * 3 / 2 || !job.is_measurable(top.ns / 2) ||
      !reaches_percent(top.ns, job.steady_ns, kSideWorkPercent)) {
    return;
  }
  Finding finding{
      "slow_function", top.ns,
      fmt::format(
          "{} takes {}{} ({} of {}) in operators that belong to neither a module, the backward pass nor the optimizer",
          top.name(), job.about(), format_duration(top.ns), format_share(top.ns, job.steady_ns), job.whole()),
      fmt::format("The whole backward pass takes {}{}.{}", job.about(), format_duration(backward_ns), job.basis()),
      "If it is for logging or checks, do it less often. `opscope summary` shows which operators are costly."};
  finding.point_at(top.where, top.state, job.samples.are_estimates);
  findings.push_back(std::move(finding));
}

}  // namespace

void find_slow_functions(trace::Trace& trace, size_t process, const Job& job, const std::vector<StepSide>& explained,
                         std::vector<Finding>& findings) {
  if (job.use.of_device || hides_operators(job.stats.file_info)) return;
  const auto has = [&](std::string_view kind) { return std::ranges::count(findings, kind, &Finding::kind) > 0; };
  std::vector<Suspect> other_work;
  std::vector<Suspect> own_code;
  std::vector<const JobMoment*> in_operators;
  for (const JobMoment& moment : job.steady) {
    const bool is_explained = moment.step < explained.size() && explained[moment.step] == StepSide::kSlow;
    const Suspect suspect{&moment, job.blamer.blame(moment.stack())};
    if (suspect.blame.frame == 0 || is_explained) continue;
    if (job.is_other_work(moment)) {
      other_work.push_back(suspect);
    } else if (moment.mark.activity == Activity::kCompute && !moment.probe.is_among_tiny_operators) {
      in_operators.push_back(&moment);
    }
    if (job.is_outside_operators(moment) && !job.blamer.ends_in_torch(moment.stack())) own_code.push_back(suspect);
  }
  SlowFunctionFinder finder(trace, process, job);
  finder.judge(std::move(other_work), false);
  // Python code that calls an operator every few dozen microseconds has no long pause, and no run of tiny operators.
  if (finder.found.empty() && !has("tiny_operators")) finder.judge(std::move(own_code), true);
  if (!job.use.steps.empty()) find_side_work(job, in_operators, finder.found);
  for (Finding& finding : finder.found) {
    const auto names_it = [&](const Finding& other) {
      return other.kind == "slowdown" && other.is_about(*finding.code);
    };
    if (std::ranges::none_of(findings, names_it)) findings.push_back(std::move(finding));
  }
}

}  // namespace opscope::analysis

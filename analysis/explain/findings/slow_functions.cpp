// The finding `slow_function`: a Python function in which the job spends much of its time outside operators.
//
// Time goes first to the innermost function of the user's. What is too little for a finding there goes to that
// function's caller, so that a function is also found if it spreads its time over many small helpers.
#include <fmt/format.h>

#include "analysis/explain/findings/findings.hpp"
#include "analysis/wording.hpp"
#include "base/interval_set.hpp"

namespace opscope::analysis {
namespace {

constexpr unsigned kSlowFunctionPercent = 15;
// The loop's own body, a copy and a model's calls are part of every healthy job, so they need a larger share.
constexpr unsigned kOrdinaryWorkPercent = 30;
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

// Names what the other threads and the child processes were running while the job waited.
std::string describe_meanwhile(trace::Trace& trace, size_t process, const Job& job, const IntervalSet& waits) {
  std::string best;
  double best_ns = waits.total_ns() / 3;
  const auto consider = [&](const trace::Samples& samples, const std::string& who, auto&& is_wanted) {
    const Blamer blamer(samples);
    HotspotTally tally(blamer);
    for (const trace::SampledThread& thread : samples.threads) {
      for (const trace::Sample& sample : thread.samples) {
        if (!is_wanted(thread) || sample.state != trace::ThreadState::kRunning) continue;
        tally.add({sample.stack, sample.state, static_cast<int64_t>(waits.within_ns(sample.begin_ns, sample.end_ns))});
      }
    }
    const std::vector<Hotspot> hotspots = tally.hotspots();
    if (hotspots.empty() || static_cast<double>(hotspots.front().ns) <= best_ns) return;
    best_ns = static_cast<double>(hotspots.front().ns);
    best = fmt::format(" Meanwhile, {} was in {}.", who, hotspots.front().text());
  };
  consider(job.samples, "another thread", [](const trace::SampledThread&) { return true; });
  if (!best.empty()) return best;
  // A pool's workers share the work, so each may have only a small part of it.
  best_ns = waits.total_ns() / 10;
  for (const trace::Samples& child : trace.read_childrens_samples(process)) {
    if (child.role == trace::kLoaderRole) continue;
    consider(child, fmt::format("the child process {}", child.pid), [](const trace::SampledThread&) { return true; });
  }
  return best;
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
        const auto rest = std::ranges::partition(suspects, [&](const Suspect& one) { return is_in(one, hotspot); });
        const std::span<const Suspect> own(suspects.begin(), rest.begin());
        if (!is_large_enough(hotspot, own, is_ordinary || level > 0)) continue;
        found.push_back(describe(hotspot, own));
        suspects.erase(suspects.begin(), rest.begin());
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

  bool is_large_enough(const Hotspot& hotspot, std::span<const Suspect> own, bool is_ordinary) const {
    const bool is_spread_over_loop = job_.blamer.is_in_loop(hotspot.frame) &&
                                     !reaches_percent(hotspot.line_ns, job_.steady_ns, kSlowFunctionPercent);
    const bool needs_more = is_ordinary || is_spread_over_loop || job_.use.steps.empty() || mostly_copies(hotspot, own);
    return job_.is_measurable(hotspot.ns) &&
           (!job_.use.steps.empty() || !job_.samples.are_estimates || hotspot.ns >= kMinNsWithoutSteps) &&
           reaches_percent(hotspot.ns, job_.steady_ns, needs_more ? kOrdinaryWorkPercent : kSlowFunctionPercent);
  }

  Finding describe(const Hotspot& hotspot, std::span<const Suspect> own) const {
    const bool copies = mostly_copies(hotspot, own);
    const std::string doing =
        copies ? "copying tensors" + (hotspot.call.empty() ? "" : " in " + hotspot.call) : hotspot.doing();
    std::string evidence = fmt::format("Line {} of {} has {} of that time.", hotspot.where.line,
                                       shortened(hotspot.where.file, 400), format_share(hotspot.line_ns, hotspot.ns));
    if (const size_t steps = steady_steps(job_.use.steps).size(); steps > 1) {
      evidence += fmt::format(" That is {} a step.", format_duration(hotspot.ns / steps));
    }
    if (!hotspot.caller.empty()) evidence += fmt::format(" It is called from {}.", hotspot.caller);
    if (is_blocked(hotspot.state) && hotspot.state != trace::ThreadState::kSleeping) {
      IntervalSet waits;
      for (const Suspect& suspect : own) waits.add(suspect.moment->begin_ns, suspect.moment->end_ns);
      waits.close();
      evidence += describe_meanwhile(trace_, process_, job_, waits);
    }
    Finding finding{"slow_function", hotspot.ns,
                    fmt::format("{} takes {}{} ({} of {}){}{}{}", hotspot.name(), job_.about(),
                                format_duration(hotspot.ns), format_share(hotspot.ns, job_.steady_ns), job_.whole(),
                                copies ? "" : " outside operators", doing.empty() ? "" : ", ", doing),
                    evidence + job_.basis(), advice_for(hotspot.state, copies)};
    finding.point_at(hotspot.where, copies ? trace::ThreadState::kRunning : hotspot.state, job_.samples.are_estimates);
    return finding;
  }

  trace::Trace& trace_;
  size_t process_;
  const Job& job_;
};

}  // namespace

void find_slow_functions(trace::Trace& trace, size_t process, const Job& job, const std::vector<StepSide>& explained,
                         std::vector<Finding>& findings) {
  if (job.use.of_device || hides_operators(job.stats.file_info)) return;
  const auto has = [&](std::string_view kind) { return std::ranges::count(findings, kind, &Finding::kind) > 0; };
  std::vector<Suspect> other_work;
  std::vector<Suspect> own_code;
  for (const JobMoment& moment : job.steady) {
    const bool is_explained = moment.step < explained.size() && explained[moment.step] == StepSide::kSlow;
    const Suspect suspect{&moment, job.blamer.blame(moment.stack())};
    if (suspect.blame.frame == 0 || is_explained) continue;
    if (job.is_other_work(moment)) other_work.push_back(suspect);
    if (job.is_outside_operators(moment) && !job.blamer.ends_in_torch(moment.stack())) own_code.push_back(suspect);
  }
  SlowFunctionFinder finder(trace, process, job);
  finder.judge(std::move(other_work), false);
  // Python code that calls an operator every few dozen microseconds has no long pause, and no run of tiny operators.
  if (finder.found.empty() && !has("tiny_operators")) finder.judge(std::move(own_code), true);
  for (Finding& finding : finder.found) {
    const auto names_it = [&](const Finding& other) {
      return other.kind == "slowdown" && other.is_about(*finding.code);
    };
    if (std::ranges::none_of(findings, names_it)) findings.push_back(std::move(finding));
  }
}

}  // namespace opscope::analysis

// Says what a DataLoader's workers were doing while the job waited for them, and makes the finding `worker_restarts`.
#include <fmt/format.h>

#include "analysis/explain/findings/findings.hpp"
#include "analysis/wording.hpp"
#include "base/interval_set.hpp"
#include "base/quantile.hpp"

namespace opscope::analysis {
namespace {

constexpr double kMainPartOfWait = 0.3;
constexpr double kMinPartOfWait = 0.1;
constexpr unsigned kRestartPercent = 10;
constexpr const char* kAdviceForRestarts =
    "Set persistent_workers=True, so that the workers start once and not for every epoch. More workers would make this "
    "worse.";

// The functions of all workers are added up by name, because each recording numbers them in its own way.
class WorkerTimes {
 public:
  void add(const trace::Samples& samples) {
    std::vector<uint32_t> functions;
    functions.reserve(samples.functions.size());
    for (const trace::Function& function : samples.functions) functions.push_back(all_.function(function));
    std::vector<StackId> ids(samples.frames.size());
    for (StackId frame = 1; frame < ids.size(); ++frame) {
      const trace::StackFrame& own = samples.frames[frame];
      ids[frame] = all_.frame(ids[own.caller], functions[own.function], own.line);
    }
    const Blamer blamer(samples);
    for (const trace::SampledThread& thread : samples.threads) {
      for (const trace::Sample& sample : thread.samples) {
        if (blamer.is_inside(sample.stack, Blamer::kWorkerLoop)) started.add(sample.begin_ns, sample.end_ns);
        if (!blamer.is_inside(sample.stack, Blamer::kFetch)) continue;
        fetching.add(sample.begin_ns, sample.end_ns);
        times_ns_[{ids[sample.stack], sample.state}] += own_time_of(sample).ns;
      }
    }
  }

  // Returns the functions in which the workers fetched data, and the time of them all.
  std::pair<std::vector<Hotspot>, uint64_t> hotspots() const {
    const Blamer blamer(all_.samples);
    HotspotTally tally(blamer);
    for (const auto& [key, ns] : times_ns_) tally.add({key.first, key.second, ns});
    return {tally.hotspots(), tally.total_ns()};
  }

  IntervalSet started;   // When any worker was ready for work.
  IntervalSet fetching;  // When any was fetching data.

 private:
  trace::SamplesBuilder all_{{}};
  std::map<std::pair<StackId, trace::ThreadState>, int64_t> times_ns_;
};

}  // namespace

void name_workers_share(trace::Trace& trace, size_t process, const Job& job, Finding& finding) {
  IntervalSet waits;
  for (const auto* moments : {&job.outside_steps, &job.steady}) {
    for (const JobMoment& moment : *moments) {
      if (moment.probe.wait == Wait::kDataLoading) waits.add(moment.begin_ns, moment.end_ns);
    }
  }
  waits.close();
  if (!job.samples.are_estimates || !job.is_measurable(static_cast<uint64_t>(waits.total_ns()))) return;
  WorkerTimes workers;
  const std::vector<trace::Samples> children = trace.read_childrens_samples(process);
  for (const trace::Samples& child : children) workers.add(child);
  workers.started.close();
  workers.fetching.close();
  if (workers.started.empty()) {
    finding.evidence += " To see what its workers were doing, keep their recordings in the same folder as this one.";
    return;
  }

  // If some recordings were not read, only the time in which the others' workers ran can be judged.
  const bool has_all = children.size() < trace::Trace::kMaxChildren;
  const double started_ns = waits.shared_ns(workers.started);
  const double all_ns = std::max(has_all ? waits.total_ns() : started_ns, 1.0);
  const double starting = 1 - started_ns / all_ns;
  const double fetching = waits.shared_ns(workers.fetching) / all_ns;
  std::vector<std::string> advice;
  if (starting >= kMainPartOfWait) {
    finding.message += fmt::format("; about {:.0f}% of it is spent starting the workers", 100 * starting);
    advice.emplace_back(kAdviceForRestarts);
  }
  finding.evidence += fmt::format(
      " During about {:.0f}% of the wait a worker was fetching data, and during {:.0f}% none had started yet.",
      100 * fetching, 100 * starting);
  if (const auto [hotspots, fetch_ns] = workers.hotspots(); !hotspots.empty() && fetching >= kMinPartOfWait) {
    const double top = static_cast<double>(hotspots.front().ns) / static_cast<double>(fetch_ns);
    if (top >= kMainPartOfWait) {
      finding.message += fmt::format("; about {:.0f}% of it is spent by the workers in {}", 100 * top * fetching,
                                     hotspots.front().text());
      finding.point_at(hotspots.front().where, hotspots.front().state, false);
      advice.emplace_back("Make that function faster, or do its work ahead of time and store the result.");
    }
    finding.evidence += fmt::format(" The time of fetching is about {}.", list_hotspots(hotspots, fetch_ns));
  }
  if (!advice.empty() && starting < kMainPartOfWait)
    advice.emplace_back("If there are free cores, raise the DataLoader's num_workers.");
  if (!advice.empty()) finding.advice = fmt::format("{}", fmt::join(advice, " "));
}

void leave_to_restarts(const Job& job, uint64_t median_ns, std::vector<const TimedStep*>& outliers,
                       std::vector<Finding>& findings) {
  // By step: the time of restarting, and of then waiting for the first batch.
  std::map<const TimedStep*, std::pair<uint64_t, uint64_t>> times_ns;
  for (const JobMoment& moment : job.steady) {
    if (moment.step == JobMoment::kNoStep) continue;
    const TimedStep* step = &job.use.steps[moment.step];
    if (job.blamer.is_inside(moment.stack(), Blamer::kWorkerRestart)) {
      times_ns[step].first += moment.length_ns();
    } else if (moment.mark.activity == Activity::kDataLoading && times_ns.contains(step)) {
      times_ns[step].second += moment.length_ns();
    }
  }
  std::erase_if(outliers, [&](const TimedStep* step) {
    const auto found = times_ns.find(step);
    return found != times_ns.end() &&
           2 * (found->second.first + found->second.second) >= step->duration_ns() - median_ns;
  });
  uint64_t cost_ns = 0;
  for (const auto& [step, ns] : times_ns) cost_ns += ns.first;
  if (!reaches_percent(cost_ns, job.steady_ns, kRestartPercent) || !job.is_measurable(cost_ns)) return;
  // The samples miss some restarts. Such a step is about as long as the others, and waits for its first batch.
  std::vector<double> lengths_ns;
  lengths_ns.reserve(times_ns.size());
  for (const auto& [step, ns] : times_ns) lengths_ns.push_back(static_cast<double>(step->duration_ns()));
  const double limit_ns = 1.5 * quantile(lengths_ns, 0.9);
  std::erase_if(outliers, [&](const TimedStep* step) {
    return static_cast<double>(step->duration_ns()) <= limit_ns &&
           10 * step->stalls_ns[static_cast<size_t>(Wait::kDataLoading)] >= step->duration_ns();
  });
  Finding finding{"worker_restarts", cost_ns,
                  fmt::format("Stopping and starting the DataLoader's workers takes {}{} ({} of {})", job.about(),
                              format_duration(cost_ns), format_share(cost_ns, job.steady_ns), job.whole()),
                  fmt::format("It was seen in {}.{}", count_of(times_ns.size(), "step"), job.basis()),
                  kAdviceForRestarts};
  finding.is_estimate = job.samples.are_estimates;
  findings.push_back(std::move(finding));
}

}  // namespace opscope::analysis

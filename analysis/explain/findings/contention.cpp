// Findings about a job that could run but has to wait: `gil_contention` and `core_contention`.
#include <fmt/format.h>

#include "analysis/explain/findings/findings.hpp"
#include "analysis/wording.hpp"
#include "base/interval_set.hpp"

namespace opscope::analysis {
namespace {

constexpr unsigned kGilPercent = 10;
constexpr unsigned kCorePercent = 20;
constexpr double kThrottledPercent = 25;
constexpr uint64_t kMinStartUpWaitNs = 1'000'000'000;
constexpr uint64_t kMinCoreWaitNs = 200'000'000;

bool waits_for_gil(const JobMoment& moment) { return moment.sample->state == trace::ThreadState::kWaitingForGil; }

// The optimizer calls the most operators, so it is where a job that waits at every call seems to be slow.
void add_contention(Finding finding, uint64_t all_ns, std::vector<Finding>& findings) {
  if (2 * finding.cost_ns > all_ns)
    std::erase_if(findings, [](const Finding& one) { return one.kind == "optimizer_step"; });
  findings.push_back(std::move(finding));
}

// How the threads of the process used the cores during the job's steady moments.
struct CoreDemand {
  uint64_t longest_wait_ns = 0;  // Of one thread that computes for the job.
  double ready_threads = 0;      // The mean number that ran or waited for a core.

  size_t busy_threads = 0;
};

CoreDemand demand_of(const Job& job) {
  IntervalSet steady;
  for (const JobMoment& moment : job.steady) steady.add(moment.begin_ns, moment.end_ns);
  steady.close();
  CoreDemand demand;
  const auto all_ns = static_cast<double>(job.steady_ns);
  for (const trace::SampledThread& thread : job.samples.threads) {
    double ready_ns = 0;
    double wait_ns = 0;
    bool has_stack = false;
    for (const trace::Sample& sample : thread.samples) {
      if (sample.state != trace::ThreadState::kRunning) continue;
      const double ns = steady.within_ns(sample.begin_ns, sample.end_ns);
      ready_ns += ns;
      wait_ns += ns * static_cast<double>(sample.core_wait_ns) / static_cast<double>(sample.length_ns());
      has_stack = has_stack || sample.stack != 0;
    }
    demand.ready_threads += ready_ns / all_ns;

    demand.busy_threads += ready_ns >= all_ns / 10 ? 1 : 0;
    // An operator ends only when the last of OpenMP's threads does, and those have no Python stack.
    if (!has_stack && !job.use.of_device)
      demand.longest_wait_ns = std::max(demand.longest_wait_ns, static_cast<uint64_t>(wait_ns));
  }
  return demand;
}

struct CoreCause {
  std::string reason;
  std::string advice;
};

CoreCause cause_of(const Job& job, const CoreDemand& demand) {
  const ProcessStats& stats = job.stats;
  const double cores = metadata_number(stats.file_info, "cores");
  const double threads = metadata_number(stats.file_info, "num_threads");
  const double quota = metadata_number(stats.file_info, "cpu_limit_cores");
  if (stats.throttled_percent.mean() >= kThrottledPercent) {
    return {fmt::format("its container is throttled to a CPU quota of {:g} {}", quota, quota == 1 ? "core" : "cores"),
            "Raise the container's CPU limit, or use no more threads and workers than that limit allows: set "
            "OMP_NUM_THREADS or call torch.set_num_threads()."};
  }
  const std::string on_cores = count_of(static_cast<uint64_t>(cores), "core");
  if (cores > 0 && static_cast<double>(demand.busy_threads) > cores &&
      (threads > cores || (demand.ready_threads > 1.1 * cores && stats.process_cpu_percent.mean() > 60 * cores))) {
    return {
        threads > cores ? fmt::format("it runs {:g} OpenMP threads on {}", threads, on_cores)
                        : fmt::format("it has {} busy threads on {}", demand.busy_threads, on_cores),
        fmt::format("Use fewer threads: call torch.set_num_threads({0:g}) or set OMP_NUM_THREADS={0:g}, and limit the "
                    "thread pools of other libraries too.",
                    cores)};
  }
  return {"other processes use the same cores",
          "Give the job cores of its own, or divide them: the threads of all jobs, ranks and DataLoader workers on a "
          "machine should not outnumber its cores. With several OpenMP threads, one late thread stalls the whole "
          "operator, so OMP_NUM_THREADS=1 is often faster on shared cores."};
}

}  // namespace

void find_gil_contention(const Job& job, std::vector<Finding>& findings) {
  // A busy thread can make the start-up take minutes. If most of the waiting was there, the whole run is judged.
  std::vector<JobMoment> moments = job.steady;
  uint64_t all_ns = job.steady_ns;
  std::vector<JobMoment> others = job.outside_steps;
  if (job.use.steps.empty()) others.insert(others.end(), job.left_open.begin(), job.left_open.end());
  uint64_t other_waits_ns = 0;
  for (const JobMoment& moment : others) other_waits_ns += waits_for_gil(moment) ? moment.length_ns() : 0;
  const bool is_whole_run = other_waits_ns > std::max(job.steady_ns, kMinStartUpWaitNs);
  for (const JobMoment& moment : is_whole_run ? std::span<const JobMoment>(others) : std::span<const JobMoment>()) {
    moments.push_back(moment);
    all_ns += moment.length_ns();
  }
  uint64_t waited_ns = 0;
  HotspotTally tally(job.blamer);
  std::map<uint32_t, uint64_t> by_holder_ns;
  for (const JobMoment& moment : moments) {
    // With a device, the wait costs nothing while the device has work.
    if (!waits_for_gil(moment) || (job.use.of_device && !moment.probe.wait) ||
        moment.probe.wait == Wait::kGarbageCollection) {
      continue;
    }
    waited_ns += moment.length_ns();
    const trace::SampledThread* holder = job.samples.thread_with(moment.sample->gil_holder);
    if (const trace::Sample* held = holder != nullptr ? holder->at(moment.end_ns) : nullptr) {
      tally.add({held->stack, held->state, static_cast<int64_t>(moment.length_ns())});
      by_holder_ns[holder->tid] += moment.length_ns();
    }
  }
  if (!reaches_percent(waited_ns, all_ns, kGilPercent) || (!is_whole_run && !job.is_measurable(waited_ns))) return;
  Finding finding{
      "gil_contention", waited_ns,
      fmt::format("The job waited about {} ({} of {}) for the GIL", format_duration(waited_ns),
                  format_share(waited_ns, all_ns), is_whole_run ? "the time, with the start-up" : job.whole()),
      "Each operator gives up the GIL, and a thread that runs Python then keeps it for up to 5 ms.",
      "Move that thread's work to another process, or make it do less. sys.setswitchinterval(0.0005) "
      "shortens each wait."};
  finding.is_estimate = true;
  if (const std::vector<Hotspot> hotspots = tally.hotspots(); !hotspots.empty()) {
    const auto holder = std::ranges::max_element(by_holder_ns, {}, [](const auto& entry) { return entry.second; });
    finding.message += fmt::format(", which the thread {} held in {}",
                                   shortened(job.samples.thread_with(holder->first)->name), hotspots.front().text());
    finding.evidence +=
        fmt::format(" During the waits, the GIL's holder was in {}.", list_hotspots(hotspots, tally.total_ns()));
    finding.point_at(hotspots.front().where, trace::ThreadState::kWaitingForGil, true);
  }
  if (!is_whole_run) finding.evidence += job.basis();
  add_contention(std::move(finding), all_ns, findings);
}

void find_core_contention(const Job& job, std::vector<Finding>& findings) {
  if (!job.samples.are_estimates || job.steady_ns == 0) return;
  uint64_t own_wait_ns = 0;
  for (const JobMoment& moment : job.steady)
    own_wait_ns += !job.use.of_device || moment.probe.wait ? moment.core_wait_ns() : 0;
  const CoreDemand demand = demand_of(job);
  const uint64_t wait_ns = std::max(own_wait_ns, demand.longest_wait_ns);
  if (!reaches_percent(wait_ns, job.steady_ns, kCorePercent) || wait_ns < kMinCoreWaitNs) return;
  const CoreCause cause = cause_of(job, demand);
  std::string evidence =
      fmt::format("On average, {:.1f} of this process's threads were ready to run, on {}.", demand.ready_threads,
                  count_of(static_cast<uint64_t>(metadata_number(job.stats.file_info, "cores")), "core"));
  if (const Mean& machine = job.stats.system_cpu_percent; machine.count > 0) {
    evidence += fmt::format(" The process used {:.1f} cores, and the machine was {:.0f}% busy.",
                            job.stats.process_cpu_percent.mean() / 100, machine.mean());
  }
  if (const Mean& throttled = job.stats.throttled_percent; throttled.sum > 0) {
    evidence +=
        fmt::format(" The container used up its quota in {:.0f}% of the scheduler's periods.", throttled.mean());
  }
  evidence += " The waits are part of the operators' times, so those look longer than they are.";
  Finding finding{
      "core_contention", wait_ns,
      fmt::format("The job's threads spent about {} ({} of {}) waiting for a core, because {}",
                  format_duration(wait_ns), format_share(wait_ns, job.steady_ns), job.whole(), cause.reason),
      evidence + job.basis(), cause.advice};
  finding.state = trace::ThreadState::kWaitingForCore;
  finding.is_estimate = true;
  add_contention(std::move(finding), job.steady_ns, findings);
}

}  // namespace opscope::analysis

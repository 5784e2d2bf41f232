#include "analysis/explain/meanwhile.hpp"

#include <fmt/format.h>

#include <map>

namespace opscope::analysis {
namespace {

// For each stack, returns how much larger its share of its thread's time is during the waits than at other times. It
// is negative for a thread that always waits in one place, such as a main thread that sleeps.
std::map<StackId, double> shares_in_waits(const trace::Samples& samples, const IntervalSet& waits) {
  constexpr double kMinFactor = 1.25;
  std::map<StackId, double> shares;
  for (const trace::SampledThread& thread : samples.threads) {
    const auto in_waits_ns = [&](const trace::Sample& sample) {
      return waits.within_ns(sample.begin_ns, sample.end_ns);
    };
    double other_ns = 1;
    for (const trace::Sample& sample : thread.samples)
      other_ns += static_cast<double>(sample.length_ns()) - in_waits_ns(sample);
    for (const trace::Sample& sample : thread.samples) {
      const double ns = in_waits_ns(sample);
      shares[sample.stack] +=
          ns / std::max(waits.total_ns(), 1.0) - kMinFactor * (static_cast<double>(sample.length_ns()) - ns) / other_ns;
    }
  }
  return shares;
}

}  // namespace

std::string describe_meanwhile(trace::Trace& trace, size_t process, const Job& job, const IntervalSet& waits,
                               bool waits_for_lock) {
  std::string best;
  double best_ns = waits.total_ns() / 3;
  const auto consider = [&](const trace::Samples& samples, const std::string& who, auto&& is_wanted) {
    const Blamer blamer(samples);
    HotspotTally tally(blamer);
    for (const trace::SampledThread& thread : samples.threads) {
      for (const trace::Sample& sample : thread.samples) {
        if (!is_wanted(thread, sample) || blamer.is_idle(sample)) continue;
        tally.add({sample.stack, sample.state, static_cast<int64_t>(waits.within_ns(sample.begin_ns, sample.end_ns))});
      }
    }
    const std::vector<Hotspot> hotspots = tally.hotspots();
    if (hotspots.empty() || static_cast<double>(hotspots.front().ns) <= best_ns) return;
    best_ns = static_cast<double>(hotspots.front().ns);
    best = fmt::format(" Meanwhile, {} was in {}.", who, hotspots.front().text());
  };
  const auto is_running = [](const trace::SampledThread& /*thread*/, const trace::Sample& sample) {
    return sample.state == trace::ThreadState::kRunning;
  };
  consider(job.samples, "another thread", is_running);
  if (!best.empty()) return best;
  // A pool's workers share the work, so each may have only a small part of it.
  best_ns = waits.total_ns() / 10;
  for (const trace::Samples& child : trace.read_childrens_samples(process)) {
    if (child.role == trace::kLoaderRole) continue;
    consider(child, fmt::format("the child process {}", child.pid), is_running);
  }
  if (!best.empty() || !waits_for_lock || job.use.steps.empty()) return best;
  // The holder of a lock may itself be waiting for something.
  best_ns = waits.total_ns() / 2;
  const std::map<StackId, double> evidence = shares_in_waits(job.samples, waits);
  consider(job.samples, "another thread", [&](const trace::SampledThread& /*thread*/, const trace::Sample& sample) {
    return is_blocked(sample.state) && sample.state != trace::ThreadState::kWaitingForLock &&
           evidence.at(sample.stack) > 0;
  });
  return best;
}

}  // namespace opscope::analysis

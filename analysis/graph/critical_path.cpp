#include "analysis/graph/critical_path.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/graph/thread_replay.hpp"
#include "analysis/samples/hotspots.hpp"
#include "analysis/wording.hpp"

namespace opscope::analysis {
namespace {

constexpr size_t kMaxPathRows = 20;

class PathTable {
 public:
  void add(std::string_view name, double ns, const CodeLocation& code = {}) {
    if (name.empty()) return;
    auto& [total_ns, where] = rows_[shortened(name)];
    total_ns += ns;
    if (where.function.empty()) where = code;
  }

  std::vector<PathRow> means(double steps) const {
    std::vector<PathRow> rows;
    rows.reserve(rows_.size());
    for (const auto& [name, row] : rows_)
      rows.push_back({name, static_cast<uint64_t>(std::llround(row.first / steps)), row.second});
    std::ranges::stable_sort(rows, std::greater(), &PathRow::ns);
    rows.resize(std::min(rows.size(), kMaxPathRows));
    return rows;
  }

 private:
  std::map<std::string, std::pair<double, CodeLocation>> rows_;
};

// A wait is not on the path, so the samples of a thread that waits for another are left out, unless there are no
// others.
void add_samples(const SampledTimes& times, double ns, HotspotTally& tally) {
  const auto is_work = [](const auto& entry) { return entry.first.second != trace::ThreadState::kWaitingForLock; };
  const bool has_work = std::ranges::any_of(times, is_work);
  double all_ns = 0;
  for (const auto& entry : times) all_ns += !has_work || is_work(entry) ? entry.second : 0;
  for (const auto& entry : times) {
    if (all_ns > 0 && (!has_work || is_work(entry)))
      tally.add({entry.first.first, entry.first.second, std::llround(ns * entry.second / all_ns)});
  }
}

// Each process names a function with its own costliest line, so the rows go by the function alone.
void add_functions(const HotspotTally& tally, PathTable& functions) {
  for (const Hotspot& hotspot : tally.hotspots()) {
    CodeLocation function = hotspot.where;
    function.line = 0;
    functions.add(describe(function), static_cast<double>(hotspot.ns), hotspot.where);
  }
}

void add_workers_functions(const Workers& workers, double ns, PathTable& functions) {
  for (size_t worker = 0; worker < workers.samples.size(); ++worker) {
    const Blamer blamer(workers.samples[worker]);
    HotspotTally tally(blamer);
    add_samples(workers.fetching[worker], ns * workers.shares[worker], tally);
    add_functions(tally, functions);
  }
}

std::vector<std::string> assumptions_of(const trace::Trace& trace, const JobReplay& job, uint64_t stream_waits) {
  const Timeline& first = job.timeline(0);
  const Observed& seen = job.observed(0);
  std::vector<std::string> all;
  if (stream_waits > 0) {
    all.push_back(
        fmt::format("The trace does not name every wait between streams, so {} inferred from the order of "
                    "launches and from when work began.",
                    stream_waits == 1 ? "one was" : format_count(stream_waits) + " were"));
  }
  if (first.has_device_work && !first.has_device_calls) {
    all.emplace_back(
        "The trace has no calls of the device's runtime, so the host's waits for the device are inferred from "
        "when it went on.");
  }
  const size_t ranks = std::max<size_t>(trace.processes()[first.process].world_size, job.size());
  if (!seen.collectives.empty() && ranks > job.size()) {
    all.push_back(
        fmt::format("{} of the {} ranks {} replayed. A wait for one of the others counts as a part of the collective.",
                    job.size(), ranks, job.size() == 1 ? "is" : "are"));
  }
  if (first.collectives.thinning > 0)
    all.emplace_back("The trace has so many collectives that only some are matched between ranks.");
  if (ThreadReplay::is_bound_by_workers(first) && first.workers.count == 0) {
    all.emplace_back(
        "The DataLoader's workers are not in the trace. The job waits for them often, so they are taken to be "
        "always busy.");
  }
  if (first.steps_take_turns) {
    all.emplace_back(
        "The requests take turns on one thread, and only each one's own turns are followed. An await keeps its length, "
        "unless a pattern matches a scope around it, so shorter queues are not predicted.");
  }
  if (seen.unlinked_work_ns > 0)
    all.emplace_back("Some streams have no launches in the trace, so their work keeps its measured gaps.");
  if (first.lost_ns > 0) {
    all.push_back(fmt::format("The records of {} were dropped, and that time counts as the span around it.",
                              format_duration(static_cast<uint64_t>(first.lost_ns))));
  }
  if (first.places.is_full())
    all.emplace_back("The job has too many distinct spans, so the later ones count as the span around them.");
  return all;
}

}  // namespace

CriticalPath describe_path(const trace::Trace& trace, const JobReplay& job, const PathTotals& totals) {
  const auto steps = static_cast<double>(job.step_count());
  std::array<double, kPathParts> parts_ns{};
  PathTable operators, kernels, modules, functions, processes;
  CriticalPath path;
  for (size_t index = 0; index < job.size(); ++index) {
    const Timeline& timeline = job.timeline(index);
    const Places& places = timeline.places;
    const Blamer blamer(timeline.samples);
    HotspotTally tally(blamer);
    std::map<TextId, double> kernels_ns;
    for (auto entry = totals.ns.lower_bound({index, 0, {}}); entry != totals.ns.lower_bound({index + 1, 0, {}});
         ++entry) {
      const auto [process, id, part] = entry->first;
      const double ns = entry->second;
      const Place& place = places[id];
      parts_ns[static_cast<size_t>(part)] += ns;
      if (job.size() > 1) processes.add(process_title(trace.processes()[timeline.process]), ns);
      if (part == PathPart::kWorkers) add_workers_functions(timeline.workers, ns, functions);
      if (part == PathPart::kWorkers || part >= PathPart::kAwaiting || part == PathPart::kQueued) continue;
      operators.add(places.text(place.called_operator), ns);
      modules.add(places.text(place.module), ns);
      if (place.has(Place::kWork)) {
        if (part != PathPart::kLaunchLatency && place.activity != Activity::kCommunication)
          kernels_ns[place.name] += ns;
      } else if (const SampledTimes* times = places.samples_at(id)) {
        add_samples(*times, ns, tally);
      }
    }
    for (const auto& [name, ns] : kernels_ns) kernels.add(short_kernel_name(places.text(name)), ns);
    add_functions(tally, functions);
    path.inferred_stream_waits += job.observed(index).inferred_stream_waits;
  }
  for (size_t part = 0; part < kPathParts; ++part)
    path.length_ns += path.parts_ns[part] = static_cast<uint64_t>(std::llround(parts_ns[part] / steps));
  path.steps = job.timeline(0).steps.basis == trace::Steps::Basis::kNone ? 0 : job.step_count();
  path.operators = operators.means(steps);
  path.kernels = kernels.means(steps);
  path.modules = modules.means(steps);
  path.functions = functions.means(steps);
  path.processes = processes.means(steps);
  path.assumptions = assumptions_of(trace, job, path.inferred_stream_waits);
  return path;
}

std::string obstacle_to_prediction(const JobReplay& job) {
  const Timeline& first = job.timeline(0);
  const double steps_ns = job.measured_step_ns() * static_cast<double>(job.step_count());
  if (first.steps.basis == trace::Steps::Basis::kNone) return kNoStepsToReplay;
  if (static_cast<double>(first.lost_ns) > steps_ns / 10)
    return "more than a tenth of its steps' records were dropped; record again with a larger `buffer` or `max_size`";
  if (first.steps_take_turns && first.steps.has_unowned_time)
    return "its requests overlap on one thread, and it does not say which of them ran when";
  if (job.observed(0).unlinked_work_ns > job.observed(0).work_ns / 2) {
    return "it does not say which calls launched the device's work, so the host and the device cannot be related; "
           "record the CPU's activity too";
  }
  if (std::abs(job.unchanged().step_ns - job.measured_step_ns()) > job.measured_step_ns() / 10)
    return "its times contradict each other, so that even an unchanged replay is more than a tenth off";
  return "";
}

std::span<const PathRun> PathRuns::on(size_t process, uint32_t track) const {
  const auto key = [](const PathRun& run) { return std::pair(run.process, run.track); };
  return {std::ranges::lower_bound(runs, std::pair(process, track), {}, key),
          std::ranges::upper_bound(runs, std::pair(process, track), {}, key)};
}

PathRuns runs_of(const PathTotals& totals) {
  std::vector<PathRun> runs = totals.runs;
  std::ranges::sort(runs, {}, [](const PathRun& run) { return std::tuple(run.process, run.track, run.begin_ns); });
  PathRuns joined{{}, !totals.lacks_runs};
  for (const PathRun& run : runs) {
    PathRun* last = joined.runs.empty() ? nullptr : &joined.runs.back();
    if (last != nullptr && last->process == run.process && last->track == run.track && run.begin_ns <= last->end_ns) {
      last->end_ns = std::max(last->end_ns, run.end_ns);
    } else if (run.begin_ns < run.end_ns) {
      joined.runs.push_back(run);
    }
  }
  return joined;
}

PathRuns find_path_runs(trace::Trace& trace, const trace::Progress& progress) {
  std::vector<ReplayedProcess> processes = choose_processes(trace, steps_of_all(trace), {});
  if (processes.empty()) return {};
  return runs_of(JobReplay(trace, std::move(processes), {trace::Window{}}, progress).unchanged().path);
}

}  // namespace opscope::analysis

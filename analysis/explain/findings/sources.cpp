// Adds the function that is to blame to the findings that spans alone have made.
#include <fmt/format.h>

#include "analysis/explain/findings/findings.hpp"
#include "analysis/wording.hpp"

namespace opscope::analysis {
namespace {

// A function is named in a finding's message if it has this share of the finding's time, and otherwise in the evidence.
constexpr unsigned kMainSourcePercent = 30;

void name_source(const HotspotTally& tally, const Job& job, std::string_view lead, bool with_state, Finding& finding) {
  const std::vector<Hotspot> hotspots = tally.hotspots();
  if (hotspots.empty() || !job.is_measurable(2 * tally.total_ns())) return;
  const Hotspot& top = hotspots.front();
  const bool is_main = reaches_percent(top.ns, tally.total_ns(), kMainSourcePercent);
  if (is_main) {
    finding.message += fmt::format("; {}{} of it {} {}", job.about(), format_share(top.ns, tally.total_ns()), lead,
                                   with_state ? top.text() : top.name());
    if (!top.caller.empty()) finding.evidence += fmt::format(" {} is called from {}.", top.name(), top.caller);
    finding.point_at(top.where, top.state, false);
  }
  if (!is_main || top.ns < tally.total_ns() * 3 / 4) {
    finding.evidence +=
        fmt::format(" By function, the time is {}{}.", job.about(), list_hotspots(hotspots, tally.total_ns()));
  }
}

// The functions of several workers are added up by name, because each recording numbers them in its own way.
class WorkerTimes {
 public:
  void add(const trace::Samples& samples) {
    std::vector<StackId> ids(samples.frames.size());
    std::vector<uint32_t> functions;
    functions.reserve(samples.functions.size());
    for (const trace::Function& function : samples.functions) functions.push_back(all_.function(function));
    for (StackId frame = 1; frame < ids.size(); ++frame) {
      const trace::StackFrame& own = samples.frames[frame];
      ids[frame] = all_.frame(ids[own.caller], functions[own.function], own.line);
    }
    for (const trace::SampledThread& thread : samples.threads) {
      for (const trace::Sample& sample : thread.samples)
        times_[{ids[sample.stack], sample.state}] += own_time_of(sample).ns;
    }
    ++workers_;
  }

  void name_in(const Job& job, Finding& finding) const {
    const Blamer blamer(all_.samples);
    HotspotTally tally(blamer);
    for (const auto& [key, ns] : times_) {
      if (blamer.is_inside(key.first, Blamer::kFetch)) tally.add({key.first, key.second, ns});
    }
    const size_t size = finding.message.size();
    name_source(tally, job, "is spent by the workers in", true, finding);
    if (finding.message.size() == size && tally.total_ns() == 0) return;
    finding.evidence += fmt::format(" The shares are of the time in which the workers of {} fetched data.",
                                    count_of(workers_, "recording"));
    finding.advice =
        "Make that function faster, or do its work ahead of time and store the result. If there are free cores, raise "
        "the "
        "DataLoader's num_workers, and set persistent_workers=True.";
  }

 private:
  trace::SamplesBuilder all_{{}};
  std::map<std::pair<StackId, trace::ThreadState>, int64_t> times_;
  size_t workers_ = 0;
};

void name_loaders_source(trace::Trace& trace, size_t process, const Job& job, Finding& finding) {
  const auto is_loading = [](const JobMoment& moment) { return moment.mark.activity == Activity::kDataLoading; };
  const HotspotTally own = job.tally([&](const JobMoment& moment) {
    return is_loading(moment) && job.blamer.is_inside(moment.stack(), Blamer::kFetch);
  });
  if (2 * own.total_ns() >= job.tally(is_loading).total_ns() && own.total_ns() > 0) {
    return name_source(own, job, "is in", true, finding);
  }
  WorkerTimes workers;
  bool has_any = false;
  for (const trace::Samples& child : trace.read_childrens_samples(process)) {
    workers.add(child);
    has_any = true;
  }
  if (has_any) return workers.name_in(job, finding);
  if (job.samples.are_estimates && job.is_measurable(job.tally(is_loading).total_ns())) {
    finding.evidence += " To see what the workers were doing, keep their recordings in the same folder as this one.";
  }
}

}  // namespace

void name_sources(trace::Trace& trace, size_t process, const Job& job, std::vector<Finding>& findings) {
  if (!job.samples.has_stacks()) return;
  const auto during = [&](Wait wait) {
    return job.tally([=](const JobMoment& moment) { return moment.probe.wait == wait; });
  };
  for (Finding& finding : findings) {
    if (finding.kind == "data_loading") name_loaders_source(trace, process, job, finding);
    if (finding.kind == "host_bound") name_source(during(Wait::kHostWork), job, "is in", true, finding);
    if (finding.kind == "launch_bound") name_source(during(Wait::kLaunch), job, "is in", false, finding);
    if (finding.kind == "blocking_sync") name_source(during(Wait::kSync), job, "is in", true, finding);
    if (finding.kind == "device_allocation") name_source(during(Wait::kAllocation), job, "is in", false, finding);
    if (finding.kind == "garbage_collection")
      name_source(during(Wait::kGarbageCollection), job, "starts in", false, finding);
    if (finding.kind == "tiny_operators") {
      name_source(job.tally([](const JobMoment& moment) { return moment.probe.is_among_tiny_operators; }), job,
                  "comes from", false, finding);
    }
  }
}

}  // namespace opscope::analysis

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

}  // namespace

void name_sources(trace::Trace& trace, size_t process, const Job& job, std::vector<Finding>& findings) {
  if (!job.samples.has_stacks()) return;
  const auto during = [&](Wait wait) {
    return job.tally([=](const JobMoment& moment) { return moment.probe.wait == wait; });
  };
  for (Finding& finding : findings) {
    if (finding.kind == "data_loading") {
      // Without workers, the job's own thread fetches the data.
      const auto is_loading = [](const JobMoment& moment) { return moment.mark.activity == Activity::kDataLoading; };
      const HotspotTally own = job.tally([&](const JobMoment& moment) {
        return is_loading(moment) && job.blamer.is_inside(moment.stack(), Blamer::kFetch);
      });
      if (2 * own.total_ns() > job.tally(is_loading).total_ns()) {
        name_source(own, job, "is in", true, finding);
      } else {
        name_workers_share(trace, process, job, finding);
      }
    }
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

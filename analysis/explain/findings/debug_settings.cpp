// The finding `debug_setting`: an aid for debugging was left on, and slows the job down.
#include <fmt/format.h>

#include "analysis/explain/findings/findings.hpp"
#include "analysis/wording.hpp"
#include "base/text.hpp"

namespace opscope::analysis {
namespace {

constexpr uint64_t kMinNanChecks = 20;
constexpr unsigned kAnomalyPercent = 2;
constexpr unsigned kAffectedPercent = 10;
constexpr std::string_view kDebugPrefix = "debug.";

// Anomaly detection is recognised by its work, so it is found however it was turned on, and in any profiler's trace.
void find_anomaly_detection(const Job& job, std::vector<Finding>& findings) {
  const ProcessStats& stats = job.stats;
  const HotspotTally traces =
      job.tally([&](const JobMoment& moment) { return job.blamer.is_inside(moment.stack(), Blamer::kFormatting); });
  const uint64_t checks = std::min(stats.nan_tests.count, stats.nan_verdicts.count);
  const uint64_t checks_ns = checks >= kMinNanChecks ? stats.nan_tests.total_ns + stats.nan_verdicts.total_ns : 0;
  const uint64_t cost_ns = checks_ns + traces.total_ns();
  if ((checks_ns == 0 && !job.is_measurable(cost_ns)) ||
      !reaches_percent(cost_ns, job.use.ledger.total_ns, kAnomalyPercent))
    return;
  Finding finding{
      "debug_setting", cost_ns,
      fmt::format(
          "Autograd's anomaly detection is on (torch.autograd.set_detect_anomaly), and costs about {} ({} of the time)",
          format_duration(cost_ns), format_share(cost_ns, job.use.ledger.total_ns)),
      fmt::format("It checked {} for NaN in {}.", count_of(checks, "gradient"), format_duration(checks_ns)),
      "Remove set_detect_anomaly(True), the `with torch.autograd.detect_anomaly()` block, or the framework's "
      "detect_anomaly option."};
  finding.evidence += job.samples.has_stacks()
                          ? fmt::format(" It spent {}{} on a Python traceback for each forward operator.", job.about(),
                                        format_duration(traces.total_ns()))
                          : " It also takes a Python traceback for each forward operator, which is not in this cost.";
  finding.is_estimate = true;
  findings.push_back(std::move(finding));
}

// Returns the time that a setting slows down, and what that time is. How much of it is the setting's is unknown.
std::pair<uint64_t, const char*> affected_time(const Job& job, std::string_view setting) {
  const TimeUse& use = job.use;
  if (mentions(setting, "CUDA")) return {use.of_device ? use.split.idle_ns : 0, "in which the device was idle"};
  if (mentions(setting, "DISTRIBUTED")) return {use.split.communication_ns, "of communication"};
  const HotspotTally python = job.tally([&](const JobMoment& moment) {
    return job.is_outside_operators(moment) && !is_blocked(moment.sample->state) &&
           (!use.of_device || moment.probe.wait);
  });
  return {job.is_measurable(python.total_ns()) ? python.total_ns() : 0, "of Python code between operators"};
}

}  // namespace

void find_debug_settings(const Job& job, std::vector<Finding>& findings) {
  find_anomaly_detection(job, findings);
  for (const auto& [key, value] : job.stats.file_info.metadata) {
    if (!key.starts_with(kDebugPrefix)) continue;
    const std::string setting = shortened(std::string_view(key).substr(kDebugPrefix.size()));
    const auto [ns, what] = affected_time(job, setting);
    if (!reaches_percent(ns, job.use.ledger.total_ns, kAffectedPercent)) continue;
    Finding finding{
        "debug_setting", ns,
        fmt::format("{} is on, which adds to the {} {} ({} of the time)", setting, format_duration(ns), what,
                    format_share(ns, job.use.ledger.total_ns)),
        "The recording shows that the setting is on, but not how much of that time it causes. The cost is an "
        "upper bound.",
        "Turn it off, record again, and compare the two runs with `opscope diff`."};
    finding.is_estimate = true;
    findings.push_back(std::move(finding));
  }
}

}  // namespace opscope::analysis

// Says which of a job's time neither its operators nor a finding accounts for, and how to find out more.
#include <fmt/format.h>

#include "analysis/explain/findings/findings.hpp"
#include "analysis/samples/function_table.hpp"
#include "analysis/wording.hpp"
#include "base/excess.hpp"

namespace opscope::analysis {
namespace {

// A healthy job spends up to about this much of its time between operators.
constexpr unsigned kUnexplainedPercent = 33;
constexpr unsigned kSpreadPercent = 25;
constexpr unsigned kLostPercent = 10;
constexpr uint64_t kMinUnexplainedNs = 20'000'000;
constexpr uint64_t kMinOutsideStepsNs = 1'000'000'000;

// Without stacks, the samples still say whether the thread was running.
std::string describe_states(const Job& job) {
  std::array<uint64_t, trace::kThreadStates> states_ns{};
  uint64_t all_ns = 0;
  for (const JobMoment& moment : job.steady) {
    if (!job.is_outside_operators(moment)) continue;
    states_ns[static_cast<size_t>(moment.sample->state)] += moment.length_ns();
    all_ns += moment.length_ns();
  }
  const auto* state = std::ranges::max_element(states_ns);
  if (state == states_ns.begin() || !job.is_measurable(all_ns)) return "";
  return fmt::format(" For about {} of it, the thread was {}.", format_share(*state, all_ns),
                     trace::describe(static_cast<trace::ThreadState>(state - states_ns.begin())));
}

std::string unexplained_on_host(const Job& job, uint64_t explained_ns) {
  const TimeUse& use = job.use;
  const WaitLedger& ledger = use.ledger;
  const uint64_t outside_ns = job.stats.only_totals ? use.split.idle_ns : ledger.of(Wait::kHostWork);
  const uint64_t left_ns = excess(outside_ns, explained_ns);
  if (left_ns < kMinUnexplainedNs || !reaches_percent(left_ns, ledger.total_ns, kSpreadPercent)) return "";
  const std::string head = fmt::format("{} ({} of the time) is outside operators", format_duration(outside_ns),
                                       format_share(outside_ns, ledger.total_ns));
  const bool is_large = reaches_percent(left_ns, ledger.total_ns, kUnexplainedPercent);
  if (hides_operators(job.stats.file_info)) {
    return head +
           ", or in operators that `level`, `include` or `exclude` left out. `opscope summary --by function` shows "
           "where.";
  }
  // Requests that await something use no thread meanwhile, so they have no samples.
  if (job.stats.steps.are_calls && job.samples.has_stacks() && job.steady_ns < ledger.total_ns / 2) return "";
  if (!job.samples.has_stacks() || !job.is_measurable(outside_ns)) {
    return is_large ? fmt::format("{}, and there are no samples of Python stacks to say where.{} To find out, {}.",
                                  head, describe_states(job), how_to_get_stacks(job.stats.file_info))
                    : "";
  }
  const HotspotTally work = job.tally([&](const JobMoment& moment) { return job.is_other_work(moment); });
  if (!reaches_percent(excess(work.total_ns(), explained_ns), job.steady_ns, kSpreadPercent) || work.hotspots().empty())
    return "";
  if (const Hotspot top = work.hotspots().front(); 2 * top.ns > work.total_ns()) {
    return fmt::format(
        "{}, mostly in {}. {}", head, top.text(),
        (use.steps.empty() || job.stats.steps.are_inferred()) && is_blocked(top.state)
            ? "That is normal if the job was waiting for requests. If not, mark its steps with opscope.step()."
            : "That is too little to be sure of. Record for longer, or raise `stack_rate`.");
  }
  return fmt::format(
      "{}, and is spread over many functions. The largest, as shares of {}, are {}{}. `opscope summary --by function` "
      "lists all.",
      head, job.whole(), job.about(), list_hotspots(work.hotspots(), job.steady_ns));
}

std::string describe_outside_steps(const Job& job) {
  HotspotTally tally(job.blamer);
  uint64_t imports_ns = 0;
  for (const JobMoment& moment : job.outside_steps) {
    const SampledTime time{moment.stack(), moment.sample->state, static_cast<int64_t>(moment.length_ns())};
    const bool is_lull =
        job.stats.steps.are_calls && moment.end_ns > job.stats.start_up_end_ns && is_blocked(time.state);
    if (is_lull) continue;
    if (job.blamer.is_inside(moment.stack(), Blamer::kImport)) {
      imports_ns += moment.length_ns();
    } else {
      tally.add(time);
    }
  }
  const uint64_t ns = tally.total_ns() + imports_ns;
  if (tally.total_ns() < std::max(kMinOutsideStepsNs, job.steady_ns / 2) || job.use.steps.empty() ||
      tally.hotspots().empty())
    return "";
  return fmt::format(
      "The findings are about the steps. The job worked for another {} outside them, as in its start-up. {} of that "
      "went "
      "to imports, and the largest other parts are {}{}.",
      format_duration(ns), format_share(imports_ns, ns), job.about(), list_hotspots(tally.hotspots(), ns));
}

}  // namespace

Remarks remarks_on(const Job& job, const std::vector<Finding>& findings) {
  const TimeUse& use = job.use;
  const WaitLedger& ledger = use.ledger;
  Remarks remarks;
  uint64_t explained_ns = 0;
  for (const Finding& finding : findings) explained_ns += finding.kind != "data_loading" ? finding.cost_ns : 0;
  if (const uint64_t lost_ns = ledger.of(Wait::kLost); reaches_percent(lost_ns, ledger.total_ns, kLostPercent)) {
    remarks.unexplained.push_back(
        fmt::format("The records of {} ({} of the time) were dropped. Record again with a larger `buffer`.",
                    format_duration(lost_ns), format_share(lost_ns, ledger.total_ns)));
  }
  if (!use.of_device && !job.stats.file_info.sample) {
    if (std::string text = unexplained_on_host(job, explained_ns); !text.empty())
      remarks.unexplained.push_back(std::move(text));
  } else if (findings.empty() && use.of_device &&
             reaches_percent(use.split.idle_ns, use.split.total_ns(), kSpreadPercent)) {
    remarks.unexplained.push_back(
        fmt::format("The device was idle for {} ({} of the time), but no single cause is large enough for a finding. "
                    "To look at the gaps, "
                    "export a few steps and open them in Perfetto.",
                    format_duration(use.split.idle_ns), format_share(use.split.idle_ns, use.split.total_ns())));
  }
  if (const uint64_t ns = ledger.of(Wait::kCompilation);
      reaches_percent(ns, ledger.total_ns, kLostPercent) &&
      std::ranges::count(findings, "recompilation", &Finding::kind) == 0) {
    remarks.notes.push_back(
        fmt::format("First compilations by torch.compile took {}. They happen only once, so they are no finding.",
                    time_and_share(use, ns)));
  }
  if (job.stats.steps.has_unowned_time) {
    remarks.notes.emplace_back(
        "Some calls overlap on one thread, and the trace does not say which of them that thread worked for. The work "
        "in those times is in no call's figures.");
  }
  if (std::string text = describe_outside_steps(job);
      !text.empty() && std::ranges::count(findings, "in_flight", &Finding::kind) == 0)
    remarks.notes.push_back(std::move(text));
  return remarks;
}

}  // namespace opscope::analysis

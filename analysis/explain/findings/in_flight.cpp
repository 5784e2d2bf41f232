// The finding `in_flight`: which operators and scopes were still open when the job hung or died.
#include <fmt/ranges.h>

#include <algorithm>

#include "analysis/explain/findings/findings.hpp"
#include "analysis/left_open.hpp"
#include "analysis/wording.hpp"

namespace opscope::analysis {
namespace {

constexpr size_t kMaxThreadsNamed = 4;
constexpr size_t kMaxSpansNamed = 6;
constexpr const char* kAdviceForHang =
    "Check what the job is waiting for: a DataLoader's worker, another rank, a lock or the device. While the job is "
    "alive, `opscope top` shows where each of its threads is.";

using OpenSpans = std::vector<const trace::InFlight*>;

std::string describe_open_spans(const OpenSpans& spans) {
  std::vector<std::string> names;
  if (spans.size() > kMaxSpansNamed) names.emplace_back("...");
  for (size_t at = spans.size() - std::min(spans.size(), kMaxSpansNamed); at < spans.size(); ++at) {
    names.push_back(shortened(spans[at]->name));
  }
  return fmt::format("Thread {} ({}) was in {}.", spans.back()->tid, shortened(spans.back()->thread_name),
                     fmt::join(names, " > "));
}

// Returns how long a thread has made no progress. The age of its innermost span is not enough, because an open scope
// may hold hours of ordinary work.
uint64_t stuck_ns(const trace::InFlight& innermost, const LeftOpen& left) {
  const auto since = left.since_last_end_ns.find(innermost.tid);
  return since != left.since_last_end_ns.end() ? std::min(innermost.open_ns, since->second) : innermost.open_ns;
}

}  // namespace

std::string describe_death(const trace::Ending& ending) {
  const bool is_known = ending.kind == trace::Ending::Kind::kSignal || ending.kind == trace::Ending::Kind::kExit;
  return is_known ? describe(ending) : "ended abruptly";
}

std::optional<uint64_t> quiet_ns_of(const ProcessStats& stats) {
  std::optional<uint64_t> quiet_ns;
  for (const auto& [tid, ns] : stats.left_open.since_last_end_ns) quiet_ns = std::min(quiet_ns.value_or(ns), ns);
  for (const auto& span : stats.file_info.in_flight) quiet_ns = std::min(quiet_ns.value_or(span.open_ns), span.open_ns);
  return quiet_ns;
}

Finding hang_outside_spans(uint64_t quiet_ns) {
  return {"in_flight",
          quiet_ns,
          "The job hung outside any operator or scope",
          quiet_ns > 0 ? fmt::format("The last operator or scope had ended {} earlier.", format_duration(quiet_ns))
                       : "No operator or scope was open.",
          kAdviceForHang,
          std::nullopt,
          true};
}

void find_in_flight(const ProcessStats& stats, std::vector<Finding>& findings) {
  const trace::FileInfo& file_info = stats.file_info;
  const bool hung = is_snapshot_for(file_info, trace::kHangReason);
  if (file_info.in_flight.empty() || !hung_or_died(file_info)) return;

  std::map<uint32_t, OpenSpans> by_thread;
  for (const trace::InFlight& span : file_info.in_flight) by_thread[span.tid].push_back(&span);
  std::vector<OpenSpans> threads;
  threads.reserve(by_thread.size());
  for (auto& [tid, spans] : by_thread) threads.push_back(std::move(spans));
  std::stable_sort(threads.begin(), threads.end(), [&](const OpenSpans& a, const OpenSpans& b) {
    return stuck_ns(*a.back(), stats.left_open) > stuck_ns(*b.back(), stats.left_open);
  });

  std::vector<std::string> evidence;
  for (size_t at = 0; at < std::min(threads.size(), kMaxThreadsNamed); ++at) {
    evidence.push_back(describe_open_spans(threads[at]));
  }
  if (threads.size() > kMaxThreadsNamed) evidence.emplace_back("`opscope info` lists the other threads.");
  const trace::InFlight& longest = *threads.front().back();
  // A hang starts only when the last thread stops making progress.
  uint64_t cost_ns = hung ? quiet_ns_of(stats).value_or(0) : stuck_ns(longest, stats.left_open);
  if (cost_ns + kEndSlackNs >= longest.open_ns) cost_ns = longest.open_ns;
  findings.push_back(
      {"in_flight", cost_ns,
       fmt::format(
           "The job {} inside {}, {} for {}", hung ? "hung" : describe_death(file_info.ending), shortened(longest.name),
           cost_ns < longest.open_ns ? "where no operator or scope had begun or ended" : "which had been running",
           format_duration(cost_ns)),
       fmt::format("{}", fmt::join(evidence, " ")), hung ? kAdviceForHang : kAdviceForDeath, std::nullopt, hung});
}

}  // namespace opscope::analysis

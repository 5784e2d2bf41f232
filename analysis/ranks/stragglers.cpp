// The finding `straggler`: a rank that the other ranks wait for at collectives.
//
// A rank's lag at a collective is how long after three quarters of the ranks it began. Only the time in which those
// ranks had no compute to do counts. A rank is a straggler if its lags are steady and add up to enough of the run, or
// if it caused a very long wait. docs/ranks.md lists the thresholds.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "analysis/ranks/rank_contrast.hpp"
#include "analysis/ranks/rank_record.hpp"
#include "analysis/wording.hpp"

namespace opscope::analysis {
namespace {

constexpr size_t kMaxStragglers = 8;
// Lags, and pauses between collectives, are capped at their third largest value, so that a slow start-up alone cannot
// make a straggler.
constexpr size_t kTrustedPlace = 3;
constexpr double kMinLongWaitNs = 1e9;
constexpr int64_t kClockSlackNs = 1'000'000;

// A rank is a straggler if it meets all three minimums of any rule. The steadier its lag, the smaller the share needed.
struct StragglerRule {
  double
      steadiness;  // sum(lags) / sqrt(sum(lags^2)): sqrt(n) for n equal lags, and less if the rank is sometimes early.
  double share;    // The sum of the positive lags, as a share of the run.
  double lag_ns;   // The third largest lag.
};
constexpr std::array<StragglerRule, 3> kStragglerRules{{{1.6, 0.25, 1e6}, {3, 0.1, 1e6}, {5, 0.03, 4e6}}};

struct Lateness {
  std::vector<float> lags_ns;  // Negative where the rank was early.
  double cost_ns = 0;
  double early_ns = 0;       // The time that it waited for the others in turn.
  double later_cost_ns = 0;  // Leaves out each group's first collective, which only shows who started last.
  uint64_t times_last = 0;
  const RankRecord* peer = nullptr;  // A rank that was on time, to compare with.
  bool is_estimate = false;
};

struct Arrival {
  uint64_t sequence;
  int64_t begin_ns;
  int64_t end_ns;
  const Blocked* blocked;
  uint32_t member;
};

// Returns one rank's lag at a collective. `usual_ns` is when three quarters of the ranks had begun it, and `waiter` is
// the rank among them that was idle for longest.
float lag_of(const Arrival& arrival, int64_t usual_ns, const Arrival& waiter) {
  const float idle_ns = waiter.blocked->idle_ns;
  if (arrival.begin_ns <= usual_ns) return std::max(static_cast<float>(arrival.begin_ns - usual_ns), -idle_ns);
  // A rank cannot have delayed a collective that the waiter finished well before the rank arrived.
  if (arrival.begin_ns - waiter.end_ns > kClockSlackNs + (waiter.end_ns - waiter.begin_ns) / 4) return 0;
  // Time in which the waiter was still in an earlier collective is counted for that collective.
  return std::clamp(static_cast<float>(arrival.begin_ns - std::max(usual_ns, waiter.blocked->from_ns)), 0.0F, idle_ns);
}

std::vector<Arrival> arrivals_at(std::span<const Member> members, unsigned thinning) {
  std::vector<Arrival> arrivals;
  for (uint32_t member = 0; member < members.size(); ++member) {
    const RankRecord& record = *members[member].record;
    for (const trace::CollectiveCall& call : members[member].calls()) {
      if (!call.is_finished() || call.end_ns <= record.start_up_end_ns ||
          !trace::CollectiveLog::is_sampled(call.sequence, thinning))
        continue;
      const auto index = static_cast<size_t>(&call - record.log.calls.data());
      arrivals.push_back({call.sequence, call.begin_ns, call.end_ns, &record.blocked[index], member});
    }
  }
  std::sort(arrivals.begin(), arrivals.end(), [](const Arrival& a, const Arrival& b) {
    return std::pair(a.sequence, a.begin_ns) < std::pair(b.sequence, b.begin_ns);
  });
  return arrivals;
}

void add_lags(std::span<const Member> members, std::map<const RankRecord*, Lateness>& lateness) {
  unsigned thinning = 0;
  std::vector<Lateness*> own;
  for (const Member& member : members) {
    thinning = std::max(thinning, member.record->log.thinning);
    own.push_back(&lateness[member.record]);
  }
  const double weight = std::ldexp(1.0, static_cast<int>(thinning));
  const std::vector<Arrival> arrivals = arrivals_at(members, thinning);
  for (size_t first = 0, after = 0; first < arrivals.size(); first = after) {
    while (after < arrivals.size() && arrivals[after].sequence == arrivals[first].sequence) ++after;
    const auto all = std::span(arrivals).subspan(first, after - first);
    if (all.size() < 2) continue;
    // The reference is the first three quarters of the ranks. With half, ranks that merely take turns on too few cores
    // would look like stragglers.
    const auto most = all.first(3 * (all.size() - 1) / 4 + 1);
    const Arrival& waiter = *std::max_element(most.begin(), most.end(),
                                              [](auto& a, auto& b) { return a.blocked->idle_ns < b.blocked->idle_ns; });
    for (const Arrival& arrival : all) {
      Lateness& late = *own[arrival.member];
      const float lag_ns = lag_of(arrival, most.back().begin_ns, waiter);
      late.lags_ns.push_back(lag_ns);
      late.early_ns -= first > 0 ? std::min(lag_ns, 0.0F) * weight : 0;
      if (arrival.begin_ns <= most.back().begin_ns && first > 0) {
        late.early_ns += lag_of(all.back(), most.back().begin_ns, arrival) * weight;
      }
      if (lag_ns <= 0) continue;
      late.cost_ns += lag_ns * weight;
      late.later_cost_ns += first > 0 ? lag_ns * weight : 0;
      late.times_last += static_cast<uint64_t>(weight);
      late.peer = members[most[most.size() / 2].member].record;
      late.is_estimate = late.is_estimate || thinning > 0;
    }
  }
}

// Returns the third largest value, or 0 if that is negative or there are fewer than three.
double trusted_limit(std::vector<float> values) {
  if (values.size() < kTrustedPlace) return 0;
  std::nth_element(values.begin(), values.begin() + kTrustedPlace - 1, values.end(), std::greater());
  return std::max(0.0F, values[kTrustedPlace - 1]);
}

struct RunLength {
  double whole_ns = 0;
  double steady_ns = 0;
};

RunLength run_length_of(const trace::CollectiveLog& log) {
  std::vector<int64_t> ends_ns;
  for (const trace::CollectiveCall& call : log.calls) ends_ns.push_back(call.cut ? call.begin_ns : call.end_ns);
  std::sort(ends_ns.begin(), ends_ns.end());
  std::vector<float> pauses_ns;
  for (size_t at = 1; at < ends_ns.size(); ++at) pauses_ns.push_back(static_cast<float>(ends_ns[at] - ends_ns[at - 1]));
  const double limit_ns = pauses_ns.size() < kTrustedPlace ? INFINITY : trusted_limit(pauses_ns);
  RunLength length;
  for (const double pause_ns : pauses_ns) {
    length = {length.whole_ns + pause_ns, length.steady_ns + std::min(pause_ns, limit_ns)};
  }
  return length;
}

bool is_habitually_late(const Lateness& late, const RankRecord& record, double run_ns) {
  const double limit_ns = trusted_limit(late.lags_ns);
  double sum = 0;
  double squares = 0;
  double cost_ns = 0;
  for (const double lag_ns : late.lags_ns) {
    const double trusted_ns = std::clamp(lag_ns, -limit_ns, limit_ns);
    sum += trusted_ns;
    squares += trusted_ns * trusted_ns;
    cost_ns += std::ldexp(std::max(trusted_ns, 0.0), static_cast<int>(record.log.thinning));
  }
  return std::any_of(kStragglerRules.begin(), kStragglerRules.end(), [&](const StragglerRule& rule) {
    return limit_ns >= rule.lag_ns && sum >= rule.steadiness * std::sqrt(squares) && cost_ns >= rule.share * run_ns;
  });
}

struct Straggler {
  const RankRecord* record;
  const Lateness* late;
  double run_ns;
  bool habitual;
};

Finding describe_straggler(trace::Trace& trace, const Straggler& straggler) {
  const auto& [record, late, run_ns, habitual] = straggler;
  const auto cost_ns = static_cast<uint64_t>(late->cost_ns);
  Finding finding{"straggler",
                  cost_ns,
                  fmt::format("The other ranks waited {} for rank {}", format_duration(cost_ns), record->rank),
                  fmt::format("Rank {} was late for {}{}, which cost {} of the run.", record->rank,
                              late->is_estimate ? "about " : "", count_of(late->times_last, "collective"),
                              format_share(cost_ns, std::max(cost_ns, static_cast<uint64_t>(run_ns)))),
                  "Balance the work between the ranks. If it is already balanced, check this rank's host for other "
                  "load, a throttled device or a slow disk.",
                  record->rank};
  if (const std::string& host = trace.processes()[record->process].host; !host.empty()) {
    finding.evidence += fmt::format(" It ran on the host {}.", shortened(host));
  }
  if (late->is_estimate) finding.evidence += " The figures are estimated from a sample of the collectives.";
  auto function = find_slow_function(trace, *record, *late->peer);
  if (function && function->ns < cost_ns / 3) function.reset();
  std::optional<Excess> excess = find_excess(trace, *record, *late->peer, habitual);
  if (habitual && excess && excess->ns < cost_ns / 3) {  // One long stall may have cost more than the habit.
    const auto stall = find_excess(trace, *record, *late->peer, false);
    if (stall && stall->ns >= cost_ns / 3) {
      finding.evidence += fmt::format(" Again and again, it also spent extra time, {} in all, {}.",
                                      format_duration(excess->ns), excess->where);
      excess = stall;
    }
  }
  if (excess) {
    finding.message += fmt::format(", which spent an extra {} {}", format_duration(excess->ns), excess->where);
    if (function) finding.message += "; the samples show it in " + function->text();
    finding.evidence += fmt::format(" The extra time is measured against rank {}.", late->peer->rank);
  } else if (function) {
    finding.message +=
        fmt::format(", which spent about {} more in {}", format_duration(function->ns), function->text());
  }
  if (function) finding.point_at(function->where, function->state, false);
  return finding;
}

}  // namespace

void find_stragglers(trace::Trace& trace, Ranks ranks, std::vector<Finding>& findings) {
  std::map<const RankRecord*, Lateness> lateness;
  for (const auto& members : members_by_group(ranks)) add_lags(members, lateness);

  std::vector<Straggler> stragglers;
  for (const auto& [record, late] : lateness) {
    // Equal ranks on a busy machine take turns at being late.
    if (late.peer == nullptr || late.early_ns > late.later_cost_ns / 2) continue;
    const RunLength run = run_length_of(record->log);
    const bool habitual = is_habitually_late(late, *record, run.steady_ns);
    if (habitual || (late.later_cost_ns >= kMinLongWaitNs && late.later_cost_ns >= run.whole_ns / 3)) {
      stragglers.push_back({record, &late, run.whole_ns, habitual});
    }
  }
  std::stable_sort(stragglers.begin(), stragglers.end(),
                   [](auto& a, auto& b) { return a.late->cost_ns > b.late->cost_ns; });
  const size_t named = std::min(stragglers.size(), kMaxStragglers);
  for (size_t at = 0; at < named; ++at) findings.push_back(describe_straggler(trace, stragglers[at]));
  if (named < stragglers.size()) {
    findings.back().evidence +=
        fmt::format(" Also late, by less, and not listed: {}.", count_of(stragglers.size() - named, "more rank"));
  }
}

}  // namespace opscope::analysis

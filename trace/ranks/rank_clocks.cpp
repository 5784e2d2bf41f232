#include "trace/ranks/rank_clocks.hpp"

#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>
#include <utility>

namespace opscope::trace {
namespace {

// Device times are only so good, even on one host.
constexpr double kSharedClockSlackNs = 50'000;

// The ranks that have one clock. A meeting has the latest of their begins and the earliest of their ends.
struct SharedClock {
  std::vector<size_t> ranks;
  std::vector<Meeting> meetings;
  bool is_placed = false;
};

std::optional<SharedClock> as_one_clock(std::span<const RankClock> ranks, const std::vector<size_t>& members) {
  std::unordered_map<uint64_t, std::pair<Meeting, bool>> merged;  // And whether several were at it.
  for (const size_t member : members) {
    for (const Meeting& meeting : ranks[member].meetings) {
      const auto [entry, is_new] = merged.try_emplace(meeting.key, meeting, false);
      Meeting& all = entry->second.first;
      all = {meeting.key, std::max(all.begin_ns, meeting.begin_ns), std::min(all.end_ns, meeting.end_ns)};
      entry->second.second = !is_new;
    }
  }
  SharedClock clock{members, {}};
  size_t shared = 0;
  size_t impossible = 0;
  for (const auto& [key, entry] : merged) {
    shared += entry.second ? 1 : 0;
    if (entry.first.begin_ns > entry.first.end_ns + kSharedClockSlackNs) {
      ++impossible;
    } else {
      clock.meetings.push_back(entry.first);
    }
  }
  // One or two may have failed, or have had nothing to exchange.
  if (impossible > 2 || 2 * impossible > shared) return std::nullopt;
  return clock;
}

std::vector<SharedClock> find_shared_clocks(std::span<RankClock> ranks) {
  std::map<std::string, std::vector<size_t>> by_host;
  for (size_t index = 0; index < ranks.size(); ++index) by_host[ranks[index].host].push_back(index);
  std::vector<SharedClock> clocks;
  for (const auto& [host, members] : by_host) {
    auto one = host.empty() ? std::nullopt : as_one_clock(ranks, members);
    for (const size_t member : members) {
      ranks[member].is_hosts = one.has_value();
      std::vector<Meeting> own = std::move(ranks[member].meetings);
      if (!one) clocks.push_back({{member}, std::move(own)});
    }
    if (one) clocks.push_back(std::move(*one));
  }
  std::sort(clocks.begin(), clocks.end(), [](const auto& a, const auto& b) { return a.ranks[0] < b.ranks[0]; });
  return clocks;
}

// The collectives of the clocks that agree so far, in the reference's time.
class Consensus {
 public:
  Consensus(std::span<RankClock> ranks, SharedClock& reference) : ranks_(ranks), reference_(reference.ranks[0]) {
    place(reference, {}, 0);
  }

  // False if it shares no collective with them.
  bool admit(SharedClock& clock) {
    std::vector<ClockEvidence> evidence;
    for (const Meeting& meeting : clock.meetings) {
      const auto found = agreed_.find(meeting.key);
      if (found == agreed_.end()) continue;
      const Agreed& agreed = found->second;
      evidence.push_back({meeting.end_ns, agreed.likely_end_ns - meeting.end_ns, agreed.begun_ns - meeting.end_ns,
                          agreed.ended_ns - meeting.begin_ns});
    }
    if (evidence.empty()) return false;
    std::sort(evidence.begin(), evidence.end(), [](const auto& a, const auto& b) { return a.at < b.at; });
    double from_ns = evidence.front().at;
    double to_ns = evidence.back().at;
    for (const size_t rank : clock.ranks) {
      from_ns = std::min(from_ns, ranks_[rank].from_ns);
      to_ns = std::max(to_ns, ranks_[rank].to_ns);
    }
    place(clock, fit_clock(evidence, from_ns, to_ns), evidence.size());
    return true;
  }

 private:
  struct Agreed {
    double begun_ns;  // Some rank began it no earlier than this.
    double ended_ns;  // Some rank had completed it by then.
    double likely_end_ns;
  };

  void place(SharedClock& clock, const ClockFit& fit, size_t matches) {
    clock.is_placed = true;
    for (const size_t rank : clock.ranks) {
      std::tie(ranks_[rank].fit, ranks_[rank].reference, ranks_[rank].matches) = std::tie(fit, reference_, matches);
    }
    for (const Meeting& meeting : clock.meetings) {
      const double end_ns = meeting.end_ns + fit.correction_ns(meeting.end_ns);
      const Agreed own{meeting.begin_ns + fit.correction_ns(meeting.begin_ns) - fit.error_ns, end_ns + fit.error_ns,
                       end_ns};
      Agreed& agreed = agreed_.try_emplace(meeting.key, own).first->second;
      agreed.begun_ns = std::max(agreed.begun_ns, own.begun_ns);
      agreed.ended_ns = std::min(agreed.ended_ns, own.ended_ns);
    }
  }

  std::span<RankClock> ranks_;
  size_t reference_;
  std::unordered_map<uint64_t, Agreed> agreed_;
};

}  // namespace

std::vector<Meeting> meetings_in(const CollectiveLog& log, double origin_ns, bool ended_badly) {
  int64_t last_begin_ns = 0;
  for (const CollectiveCall& call : log.calls) last_begin_ns = std::max(last_begin_ns, call.begin_ns);
  std::vector<std::optional<uint64_t>> salts;  // With them, ranks that called different collectives do not match.
  for (const std::string& name : log.names) {
    salts.push_back(synchronises(name) ? std::optional(std::hash<std::string>{}(name)) : std::nullopt);
  }
  std::vector<Meeting> meetings;
  for (const CollectiveCall& call : log.calls) {
    const auto salt = salts[call.name];
    if (!salt || !call.is_finished() || log.groups[call.group].size == 1) continue;
    if (ended_badly && call.end_ns >= last_begin_ns) continue;
    meetings.push_back({log.key_of(call) + *salt, origin_ns + static_cast<double>(call.begin_ns),
                        origin_ns + static_cast<double>(call.end_ns)});
  }
  return meetings;
}

void align_clocks(std::span<RankClock> ranks) {
  std::vector<SharedClock> clocks = find_shared_clocks(ranks);
  for (SharedClock& reference : clocks) {
    if (reference.is_placed) continue;
    Consensus consensus(ranks, reference);
    // A clock may meet the reference only through a later one.
    for (bool grew = !reference.meetings.empty(); std::exchange(grew, false);) {
      for (SharedClock& clock : clocks) grew = (!clock.is_placed && consensus.admit(clock)) || grew;
    }
  }
}

}  // namespace opscope::trace

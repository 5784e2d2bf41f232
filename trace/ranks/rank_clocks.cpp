#include "trace/ranks/rank_clocks.hpp"

#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>
#include <utility>

namespace opscope::trace {
namespace {

// The tolerance for ranks that share a clock, because device timestamps are inexact even on one host.
constexpr double kSharedClockSlackNs = 50'000;

// Ranks that share one clock. Each sync point has the latest begin and the earliest end among those ranks.
struct SharedClock {
  std::vector<size_t> ranks;
  std::vector<SyncPoint> sync_points;
  bool is_placed = false;
};

// Merges the sync points of `members`. Returns nullopt if their times show that those ranks cannot share a clock.
std::optional<SharedClock> as_one_clock(std::span<const RankClock> ranks, const std::vector<size_t>& members) {
  std::unordered_map<uint64_t, std::pair<SyncPoint, bool>> merged;  // The flag is set if several ranks took part.
  for (const size_t member : members) {
    for (const SyncPoint& point : ranks[member].sync_points) {
      const auto [entry, is_new] = merged.try_emplace(point.key, point, false);
      SyncPoint& all = entry->second.first;
      all = {point.key, std::max(all.begin_ns, point.begin_ns), std::min(all.end_ns, point.end_ns)};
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
      clock.sync_points.push_back(entry.first);
    }
  }
  // Tolerate one or two contradictions: those collectives may have failed, or have had no data to exchange.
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
      ranks[member].is_host_clock = one.has_value();
      std::vector<SyncPoint> own = std::move(ranks[member].sync_points);
      if (!one) clocks.push_back({{member}, std::move(own)});
    }
    if (one) clocks.push_back(std::move(*one));
  }
  std::sort(clocks.begin(), clocks.end(), [](const auto& a, const auto& b) { return a.ranks[0] < b.ranks[0]; });
  return clocks;
}

// The collectives of all clocks that are aligned so far, in the reference's time.
class Consensus {
 public:
  Consensus(std::span<RankClock> ranks, SharedClock& reference) : ranks_(ranks), reference_(reference.ranks[0]) {
    place(reference, {}, 0);
  }

  // Aligns `clock` and adds its collectives. Returns false if it shares no collective with the aligned clocks.
  bool admit(SharedClock& clock) {
    std::vector<ClockEvidence> evidence;
    for (const SyncPoint& point : clock.sync_points) {
      const auto found = agreed_.find(point.key);
      if (found == agreed_.end()) continue;
      const Agreed& agreed = found->second;
      evidence.push_back({point.end_ns, agreed.likely_end_ns - point.end_ns, agreed.begun_ns - point.end_ns,
                          agreed.ended_ns - point.begin_ns});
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
    double begun_ns;  // A lower bound on when the last rank began the collective.
    double ended_ns;  // An upper bound on when the first rank completed it.
    double likely_end_ns;
  };

  void place(SharedClock& clock, const ClockFit& fit, size_t matches) {
    clock.is_placed = true;
    for (const size_t rank : clock.ranks) {
      std::tie(ranks_[rank].fit, ranks_[rank].reference, ranks_[rank].matches) = std::tie(fit, reference_, matches);
    }
    for (const SyncPoint& point : clock.sync_points) {
      const double end_ns = point.end_ns + fit.correction_ns(point.end_ns);
      const Agreed own{point.begin_ns + fit.correction_ns(point.begin_ns) - fit.error_ns, end_ns + fit.error_ns,
                       end_ns};
      Agreed& agreed = agreed_.try_emplace(point.key, own).first->second;
      agreed.begun_ns = std::max(agreed.begun_ns, own.begun_ns);
      agreed.ended_ns = std::min(agreed.ended_ns, own.ended_ns);
    }
  }

  std::span<RankClock> ranks_;
  size_t reference_;
  std::unordered_map<uint64_t, Agreed> agreed_;
};

}  // namespace

std::vector<SyncPoint> sync_points_in(const CollectiveLog& log, double origin_ns, bool ended_badly) {
  int64_t last_begin_ns = 0;
  for (const CollectiveCall& call : log.calls) last_begin_ns = std::max(last_begin_ns, call.begin_ns);
  // A hash of each name is added to the key, so that ranks that called different collectives do not match.
  std::vector<std::optional<uint64_t>> salts;
  for (const std::string& name : log.names) {
    salts.push_back(synchronises(name) ? std::optional(std::hash<std::string>{}(name)) : std::nullopt);
  }
  std::vector<SyncPoint> sync_points;
  for (const CollectiveCall& call : log.calls) {
    const auto salt = salts[call.name];
    if (!salt || !call.is_finished() || log.groups[call.group].size == 1) continue;
    if (ended_badly && call.end_ns >= last_begin_ns) continue;
    sync_points.push_back({log.key_of(call) + *salt, origin_ns + static_cast<double>(call.begin_ns),
                           origin_ns + static_cast<double>(call.end_ns)});
  }
  return sync_points;
}

void align_clocks(std::span<RankClock> ranks) {
  std::vector<SharedClock> clocks = find_shared_clocks(ranks);
  for (SharedClock& reference : clocks) {
    if (reference.is_placed) continue;
    Consensus consensus(ranks, reference);
    // Repeat until nothing changes, because a clock may be linked to the reference only through a later clock.
    for (bool grew = !reference.sync_points.empty(); std::exchange(grew, false);) {
      for (SharedClock& clock : clocks) grew = (!clock.is_placed && consensus.admit(clock)) || grew;
    }
  }
}

}  // namespace opscope::trace

// The finding `hang`: the collective at which a distributed job is stuck, and the ranks that did not enter it.
//
// In each process group, the job is stuck at the first collective that some rank was still in when its recording ended,
// that some rank never began, or for which the ranks called different collectives.

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/left_open.hpp"
#include "analysis/ranks/rank_record.hpp"
#include "analysis/wording.hpp"

namespace opscope::analysis {
namespace hangs {
namespace {

using trace::CollectiveCall;
using Ending = RankRecord::Ending;

constexpr size_t kMaxHangs = 4;
constexpr size_t kMaxKindsNamed = 6;
// A rank that seems to be more collectives behind than this has only stopped recording. Had it really stopped, the
// other ranks could not have got so far ahead.
constexpr uint64_t kFurthestBehind = 64;
// A job that is still running counts as stuck once a wait is this long, and this many times its median collective.
constexpr int64_t kMinStuckNs = 500'000'000;
constexpr int64_t kTimesUsual = 20;

bool ended_badly(const RankRecord& record) { return record.ending >= Ending::kHung; }

bool is_pending(const CollectiveCall& call, const RankRecord& record) {
  return call.cut && record.ending != Ending::kUnknown && call.end_ns + kEndSlackNs >= record.end_ns;
}

const CollectiveCall* call_numbered(const Member& member, uint64_t sequence) {
  const auto calls = member.calls();
  const auto found =
      std::partition_point(calls.begin(), calls.end(), [&](auto& one) { return one.sequence < sequence; });
  return found != calls.end() && found->sequence == sequence ? &*found : nullptr;
}

uint64_t last_of(const Member& member) { return member.record->log.groups[member.group].last_sequence; }

// Returns the part of a call that must be the same on all ranks: its name and, for some collectives, its size.
std::string signature_of(const Member& member, const CollectiveCall& call) {
  const std::string& name = member.record->log.names[call.name];
  const bool sizes_agree = name == "allreduce" || name == "broadcast" || name == "reduce";
  return sizes_agree ? fmt::format("{} of {}", name, count_of(call.bytes, "byte")) : shortened(name);
}

// Returns the members that began collective number `sequence`, grouped by signature, largest group first.
std::vector<std::pair<std::string, std::vector<const Member*>>> entrants(std::span<const Member> members,
                                                                         uint64_t sequence) {
  std::map<std::string, std::vector<const Member*>> by_signature;
  for (const Member& member : members) {
    if (const auto* call = call_numbered(member, sequence))
      by_signature[signature_of(member, *call)].push_back(&member);
  }
  std::vector<std::pair<std::string, std::vector<const Member*>>> sides(by_signature.begin(), by_signature.end());
  // In a tie, the group at a barrier comes second: it has more likely skipped a collective and run ahead.
  const auto weight = [](const auto& side) { return std::pair(side.second.size(), side.first != "barrier"); };
  std::stable_sort(sides.begin(), sides.end(), [&](const auto& a, const auto& b) { return weight(a) > weight(b); });
  return sides;
}

// Whether the ranks that entered a collective died because another rank was missing. A failed collective is recorded
// like a successful one, and a missing rank may leave no recording. The only sign is then that the ranks that entered
// ran no operator afterwards, and that at least one died of an exception.
bool died_of_an_absence(std::span<const Member> members, uint64_t sequence) {
  size_t entered = 0;
  bool failed = false;
  for (const Member& member : members) {
    const CollectiveCall* call = call_numbered(member, sequence);
    if (call == nullptr) continue;
    if (!ended_badly(*member.record) || member.record->last_operator_ns > call->end_ns) return false;
    failed = failed || member.record->ending == Ending::kFailed;
    ++entered;
  }
  return failed && entered < members.front().record->log.groups[members.front().group].size;
}

std::optional<uint64_t> stuck_sequence(std::span<const Member> members) {
  uint64_t last = 0;
  uint64_t last_finished = 0;
  std::optional<uint64_t> stuck;
  const auto consider = [&](uint64_t sequence) { stuck = std::min(stuck.value_or(sequence), sequence); };
  for (const Member& member : members) {
    last = std::max(last, last_of(member));
    for (const CollectiveCall& call : member.calls()) {
      if (call.is_finished()) last_finished = std::max(last_finished, call.sequence);
      if (is_pending(call, *member.record)) consider(call.sequence);
    }
  }
  for (const Member& member : members) {
    const uint64_t own = last_of(member);
    const bool is_behind = own < last && (own >= last_finished || last_finished - own <= kFurthestBehind);
    if (is_behind && member.record->ending != Ending::kUnknown) consider(own + 1);
  }
  for (uint64_t back = std::min(last, kFurthestBehind); back-- > 0;) {
    if (entrants(members, last - back).size() > 1) consider(last - back);
  }
  if (died_of_an_absence(members, last)) consider(last);
  return stuck;
}

int64_t waited_ns(const Member& member, const CollectiveCall& call) {
  return std::max<int64_t>(0, (call.is_finished() ? call.end_ns : member.record->end_ns) - call.begin_ns);
}

bool has_waited_long(const Member& member, const CollectiveCall& call) {
  if (!is_pending(call, *member.record) && (call.timed || member.record->ending != Ending::kRunning)) return false;
  std::vector<int64_t> usual_ns{0};
  for (const CollectiveCall& other : member.calls()) {
    if (other.is_finished()) usual_ns.push_back(other.end_ns - other.begin_ns);
  }
  const auto middle = usual_ns.begin() + static_cast<ptrdiff_t>(usual_ns.size() / 2);
  std::nth_element(usual_ns.begin(), middle, usual_ns.end());
  const int64_t wait_ns = waited_ns(member, call);
  return wait_ns >= kMinStuckNs && wait_ns / kTimesUsual >= *middle;
}

// Returns the known ranks of the members' process group, sorted.
std::vector<uint32_t> ranks_in_group(std::span<const Member> members) {
  const RankRecord& first = *members.front().record;
  const trace::CollectiveGroup& group = first.log.groups[members.front().group];
  std::vector<uint32_t> ranks = group.ranks;
  if (ranks.empty() && group.size == first.world_size && group.size <= 1 << 20) {
    for (uint32_t rank = 0; rank < group.size; ++rank) ranks.push_back(rank);
  }
  for (const Member& member : members) ranks.push_back(member.record->rank);
  std::sort(ranks.begin(), ranks.end());
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  return ranks;
}

// Returns a phrase that says what a missing rank was doing, such as "was in loading".
std::string whereabouts(const RankRecord* record) {
  if (record == nullptr) return "left no recording among the inputs";
  if (record->ending == Ending::kUnknown) return "left a recording that ends too early to tell";
  const char* fate = record->ending == Ending::kFailed    ? " it died of an exception"
                     : record->ending == Ending::kStopped ? " its recording was stopped"
                                                          : "";
  return record->last_doing + (*fate != '\0' ? std::string(", when") + fate : "");
}

class Hang {
 public:
  Hang(Ranks ranks, std::span<const Member> members, uint64_t sequence) : members_(members), sequence_(sequence) {
    const auto sides = entrants(members, sequence);
    if (sides.empty()) return;
    signature_ = sides.front().first;
    for (const Member* member : sides.front().second) add_entrant(*member);
    std::map<uint32_t, std::string> instead;
    for (size_t side = 1; side < sides.size(); ++side) {
      for (const Member* member : sides[side].second) instead[member->record->rank] = sides[side].first;
    }
    // A rank that reached a later collective has passed this one, even if flight mode has overwritten the record.
    for (const Member& member : members) {
      if (last_of(member) > sequence && call_numbered(member, sequence) == nullptr)
        entered_.push_back(member.record->rank);
    }
    std::sort(entered_.begin(), entered_.end());
    for (const uint32_t rank : ranks_in_group(members)) {
      if (!std::binary_search(entered_.begin(), entered_.end(), rank)) add_absentee(ranks, rank, instead[rank]);
    }
  }

  bool is_real() const { return !signature_.empty() && (ended_badly_ || waited_long_); }

  Finding finding() const {
    const trace::CollectiveGroup& group = members_.front().record->log.groups[members_.front().group];
    const auto cost_ns = static_cast<uint64_t>(longest_wait_ns_);
    const bool hung = hung_ || waited_long_;
    std::string message =
        fmt::format("The job {} in collective {} of process group \"{}\" ({}): {} entered it", hung ? "hung" : "ended",
                    sequence_, shortened(group.name), signature_, trace::list_ranks(entered_));
    for (size_t at = 0; at < std::min(absentees_.size(), kMaxKindsNamed); ++at) {
      message += fmt::format("; {} {}", trace::list_ranks(absentees_[at].second), absentees_[at].first);
    }
    if (absentees_.size() > kMaxKindsNamed) message += "; more ranks are missing";
    const size_t unknown = group.size - std::min<size_t>(group.size, ranks_in_group(members_).size());
    if (unknown > 0)
      message += fmt::format("; {} of the group never called a collective in it, or left no recording",
                             count_of(unknown, "rank"));
    const bool all_came = absentees_.empty() && unknown == 0;
    return {"hang",
            cost_ns,
            message + (all_came ? ", so no rank is missing" : ""),
            fmt::format("The longest that a rank waited in this collective is {}.", format_duration(cost_ns)),
            all_came ? "Unless the job was simply killed at that moment, check the network and the devices."
                     : "Every rank must call the same collectives in the same order. Check why the missing ranks did "
                       "not: a branch that depends on the rank or the data, an uneven number of batches, or a crash.",
            absentees_.empty() ? std::nullopt : std::optional(absentees_.front().second.front()),
            hung};
  }

 private:
  void note_ending(const RankRecord& record) {
    ended_badly_ = ended_badly_ || ended_badly(record);
    hung_ = hung_ || record.ending == Ending::kHung;
  }

  void add_entrant(const Member& member) {
    const CollectiveCall& call = *call_numbered(member, sequence_);
    entered_.push_back(member.record->rank);
    longest_wait_ns_ = std::max(longest_wait_ns_, waited_ns(member, call));
    waited_long_ = waited_long_ || has_waited_long(member, call);
    note_ending(*member.record);
  }

  void add_absentee(Ranks ranks, uint32_t rank, const std::string& instead) {
    const auto found = std::partition_point(ranks.begin(), ranks.end(), [&](auto* one) { return one->rank < rank; });
    const RankRecord* record = found != ranks.end() && (*found)->rank == rank ? *found : nullptr;
    if (record != nullptr) note_ending(*record);
    const bool is_sure = record != nullptr && record->ending != Ending::kUnknown;
    const std::string text = instead.empty() ? (is_sure ? "did not, and " : "") + whereabouts(record)
                                             : fmt::format("called {} instead, and {}", instead, whereabouts(record));
    const auto [entry, is_new] = absentee_indices_.try_emplace(text, absentees_.size());
    if (is_new) absentees_.emplace_back(text, std::vector<uint32_t>());
    absentees_[entry->second].second.push_back(rank);
  }

  std::span<const Member> members_;
  uint64_t sequence_;
  std::string signature_;
  std::vector<uint32_t> entered_;
  std::vector<std::pair<std::string, std::vector<uint32_t>>> absentees_;  // Missing ranks, by description.
  std::map<std::string, size_t> absentee_indices_;
  int64_t longest_wait_ns_ = 0;
  bool waited_long_ = false;
  bool ended_badly_ = false;
  bool hung_ = false;
};

}  // namespace
}  // namespace hangs

void find_hangs(Ranks ranks, std::vector<Finding>& findings) {
  std::vector<Finding> found;
  for (const auto& members : members_by_group(ranks)) {
    const auto sequence = hangs::stuck_sequence(members);
    if (!sequence) continue;
    if (const hangs::Hang hang(ranks, members, *sequence); hang.is_real()) found.push_back(hang.finding());
  }
  // One hang blocks other process groups in turn. The original hang has lasted longest, so it comes first.
  std::stable_sort(found.begin(), found.end(), [](const auto& a, const auto& b) { return a.cost_ns > b.cost_ns; });
  if (found.size() > hangs::kMaxHangs) {
    found[hangs::kMaxHangs - 1].evidence += fmt::format(
        " Also stuck, and not listed: {}.", count_of(found.size() - hangs::kMaxHangs, "more process group"));
    found.resize(hangs::kMaxHangs);
  }
  findings.insert(findings.end(), found.begin(), found.end());
}

}  // namespace opscope::analysis

#include "trace/ranks/collective_log.hpp"

#include <algorithm>
#include <tuple>

#include "base/text.hpp"

namespace opscope::trace {
namespace {

constexpr size_t kMaxCollectiveGroups = 4096;
constexpr size_t kMaxCollectiveNames = 256;
constexpr unsigned kMaxThinning = 40;

uint64_t scrambled(uint64_t value) {
  value *= 0x9e3779b97f4a7c15;
  return (value ^ value >> 29) * 0xd6e8feb86659fd93;
}

// For a span that has a collective: whether the span runs on a device, or queues the collective on one.
bool communicates_on_device(const Track& track, const Name& name) {
  return track.kind == Track::Kind::kStream || mentions_any(name.text, {"ccl", "record_param_comms"});
}

}  // namespace

// The sequence number is hashed, because a plain modulo could pick the same gradient bucket in every step.
bool CollectiveLog::is_sampled(uint64_t sequence, unsigned thinning) {
  return thinning == 0 || scrambled(sequence) >> (64 - thinning) == 0;
}

uint64_t CollectiveLog::key_of(const CollectiveCall& call) const { return groups[call.group].id + call.sequence; }

std::span<const CollectiveCall> CollectiveLog::calls_of(uint16_t group) const {
  const auto first = std::partition_point(calls.begin(), calls.end(), [&](auto& call) { return call.group < group; });
  return {first, std::partition_point(first, calls.end(), [&](auto& call) { return call.group == group; })};
}

bool synchronises(std::string_view name) {
  return name == "barrier" || mentions_any(name, {"allreduce", "all_reduce", "allgather", "all_gather",
                                                  "reduce_scatter", "all_to_all", "alltoall"});
}

void CollectiveWatcher::begin(const Track& track, const Name& name, int64_t begin_ns, const Details& details) {
  if (details.collective != nullptr && track.kind == Track::Kind::kThread && communicates_on_device(track, name)) {
    queueing_.push_back({track.index, details.collective, {}});
  }
  Filter::begin(track, name, begin_ns, details);
}

void CollectiveWatcher::launch(const Track& track, const Launch& launch) {
  if (!queueing_.empty() && queueing_.back().track == track.index) queueing_.back().launches.push_back(launch.id);
  Filter::launch(track, launch);
}

void CollectiveWatcher::end(const Track& track, const Span& span) {
  if (span.details.collective != nullptr) {
    const auto call = call_of(track, span);
    if (call) span.details.collective->sequence ? add(*call) : unnumbered_.push_back(*call);
    if (!queueing_.empty() && queueing_.back().collective == span.details.collective) {
      if (call && span.details.collective->sequence) {
        for (const uint64_t launch : queueing_.back().launches) by_launch_.emplace(launch, *call);
      }
      queueing_.pop_back();
    }
  } else if (span.details.launch != nullptr && !by_launch_.empty()) {
    end_launched(span);
  }
  Filter::end(track, span);
}

void CollectiveWatcher::end_launched(const Span& span) {
  auto queued = by_launch_.extract(span.details.launch->id);
  if (!queued || (span.name.category != Category::kKernel && span.name.category != Category::kDeviceOperator)) return;
  CollectiveCall& call = queued.mapped();
  std::tie(call.begin_ns, call.end_ns, call.cut, call.timed) = std::tuple(span.begin_ns, span.end_ns, span.cut, true);
  add(call);
}

std::optional<CollectiveCall> CollectiveWatcher::call_of(const Track& track, const Span& span) {
  const Collective& collective = *span.details.collective;
  if (mentions_any(collective.name, {"send", "recv", "monitored"})) return std::nullopt;
  const bool on_device = communicates_on_device(track, span.name);
  const auto group = group_of(collective, on_device);
  const auto name =
      static_cast<size_t>(std::find(log_.names.begin(), log_.names.end(), collective.name) - log_.names.begin());
  if (!group || name == kMaxCollectiveNames) {
    ++log_.left_out;
    return std::nullopt;
  }
  if (name == log_.names.size()) log_.names.push_back(collective.name);
  return CollectiveCall{collective.sequence.value_or(0),
                        span.begin_ns,
                        span.end_ns,
                        collective.bytes,
                        *group,
                        static_cast<uint16_t>(name),
                        span.cut,
                        !on_device || track.kind == Track::Kind::kStream,
                        on_device};
}

std::optional<uint16_t> CollectiveWatcher::group_of(const Collective& collective, bool on_device) {
  // Older traces do not name the group, so there the group is identified by its size and its ranks.
  uint64_t id = scrambled(std::hash<std::string>{}(collective.group) + (on_device ? 1 : 0));
  if (collective.group.empty()) {
    id = scrambled(id + collective.group_size);
    for (const uint32_t rank : collective.ranks) id = scrambled(id + rank);
  }
  if (const auto found = group_indices_.find(id); found != group_indices_.end()) return found->second;
  if (log_.groups.size() == kMaxCollectiveGroups) return std::nullopt;
  log_.groups.push_back({id, collective.group, collective.group_size, collective.ranks});
  return group_indices_[id] = static_cast<uint16_t>(log_.groups.size() - 1);
}

void CollectiveWatcher::add(const CollectiveCall& call) {
  uint64_t& last = log_.groups[call.group].last_sequence;
  last = std::max(last, call.sequence);
  log_.calls.push_back(call);
  if (log_.calls.size() < thin_at_) return;
  thin();
  thin_at_ = 2 * std::max(max_calls_, log_.calls.size());
}

// Removes duplicates, keeping the longest kernel of each collective. Then doubles the thinning until the log fits.
void CollectiveWatcher::thin() {
  auto& calls = log_.calls;
  const auto order = [](const CollectiveCall& call) {
    return std::tuple(call.group, call.sequence, !call.timed, call.begin_ns - call.end_ns);
  };
  std::sort(calls.begin(), calls.end(), [&](const auto& a, const auto& b) { return order(a) < order(b); });
  const auto same = [](const auto& a, const auto& b) { return a.group == b.group && a.sequence == b.sequence; };
  calls.erase(std::unique(calls.begin(), calls.end(), same), calls.end());
  const size_t room = max_calls_ + CollectiveLog::kTail * log_.groups.size();
  for (;; ++log_.thinning) {
    std::erase_if(calls, [&](const CollectiveCall& call) {
      return log_.groups[call.group].last_sequence - call.sequence >= CollectiveLog::kTail &&
             !CollectiveLog::is_sampled(call.sequence, log_.thinning);
    });
    if (calls.size() <= room || log_.thinning == kMaxThinning) break;
  }
}

// Numbers the calls of files that have no sequence numbers, in time order. This assumes that all ranks began recording
// at the same collective.
void CollectiveWatcher::number_by_time() {
  std::erase_if(unnumbered_, [&](const CollectiveCall& call) { return log_.groups[call.group].last_sequence != 0; });
  std::stable_sort(unnumbered_.begin(), unnumbered_.end(), [](auto& a, auto& b) { return a.begin_ns < b.begin_ns; });
  for (CollectiveCall& call : unnumbered_) {
    call.sequence = log_.groups[call.group].last_sequence + 1;
    add(call);
  }
}

CollectiveLog CollectiveWatcher::finish() {
  number_by_time();
  thin();
  log_.calls.shrink_to_fit();
  return std::move(log_);
}

}  // namespace opscope::trace

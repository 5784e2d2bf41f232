#include "analysis/ranks/rank_record.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "analysis/activity.hpp"
#include "analysis/left_open.hpp"
#include "analysis/samples/last_places.hpp"
#include "analysis/wording.hpp"
#include "base/interval_set.hpp"
#include "trace/model/limit_hits.hpp"
#include "trace/model/name_cache.hpp"
#include "trace/model/snapshot_reasons.hpp"

namespace opscope::analysis {
namespace {

// The most collective calls to keep for all ranks together. A call takes 56 bytes.
constexpr size_t kMaxCallsOfAllRanks = 4 << 20;
constexpr size_t kMaxOpenSpansNamed = 6;

// Collects the intervals in which a rank computes, and passes all events on.
class OverlapWatcher : public trace::Filter {
 public:
  OverlapWatcher(trace::Sink& next, std::optional<int64_t> end_ns) : Filter(next), end_ns_(end_ns) {}

  void begin(const trace::Track& track, const trace::Name& name, int64_t begin_ns,
             const trace::Details& details) override {
    if (track.index >= nestings_.size()) nestings_.resize(track.index + 1);
    Nesting& nesting = nestings_[track.index];
    ++nesting.depth;
    nesting.is_leaf = true;
    if (name.category == trace::Category::kOperator) last_operator_ns = std::max(last_operator_ns, begin_ns);
    if (nesting.settled_at == 0 && (details.collective != nullptr || role_of(name) >= Role::kWork)) {
      nesting.settled_at = nesting.depth;
    }
    Filter::begin(track, name, begin_ns, details);
  }

  void end(const trace::Track& track, const trace::Span& span) override {
    Nesting& nesting = nestings_[track.index];
    const bool is_leaf = std::exchange(nesting.is_leaf, false);
    // The wait in a collective that never ends is reported as a hang, and not as communication.
    const bool ended = !is_open_at_end(span, end_ns_);
    if (ended && span.details.collective != nullptr) {
      communicates_on_device |= track.kind == trace::Track::Kind::kStream;
    } else if (ended && (nesting.settled_at == nesting.depth || (nesting.settled_at == 0 && is_leaf))) {
      add_work(span);
    }
    if (nesting.settled_at == nesting.depth) nesting.settled_at = 0;
    if (--nesting.depth == 0 && track.kind == trace::Track::Kind::kThread && span.end_ns > last_end_ns) note_last(span);
    Filter::end(track, span);
  }

  bool communicates_on_device = false;
  IntervalSet compute;  // On the host or the device.
  IntervalSet device_compute;
  std::string last_name;
  int64_t last_end_ns = 0;
  int64_t last_operator_ns = 0;

 private:
  // An operator from outside ATen may do nothing but call other operators and wait between them. So it counts as
  // compute only if it has no children: kWorkIfLeaf.
  enum class Role : uint8_t { kNone, kWorkIfLeaf, kWork, kDeviceWork, kCall, kDeviceCommunication };

  struct Nesting {
    size_t depth = 0;
    size_t settled_at = 0;  // The depth of the open span that counts as a whole, with all inside it, or 0.
    bool is_leaf = false;
  };

  static Role judge(const trace::Name& name) {
    const Activity activity = activity_of(name);
    if (activity == Activity::kDeviceCompute) return Role::kDeviceWork;
    if (activity == Activity::kDeviceCommunication && name.category == trace::Category::kKernel) {
      return Role::kDeviceCommunication;
    }
    if (activity == Activity::kCommunication || activity == Activity::kSync) return Role::kCall;
    if (name.category != trace::Category::kOperator || activity == Activity::kNothing) return Role::kNone;
    return name.text.starts_with("aten::") ? Role::kWork : Role::kWorkIfLeaf;
  }

  Role role_of(const trace::Name& name) {
    return roles_.get(name, [&] { return judge(name); });
  }

  void add_work(const trace::Span& span) {
    const Role role = role_of(span.name);
    communicates_on_device |= role == Role::kDeviceCommunication;
    if (role == Role::kDeviceWork) device_compute.add(span.begin_ns, span.end_ns);
    if (role >= Role::kWorkIfLeaf && role <= Role::kDeviceWork) compute.add(span.begin_ns, span.end_ns);
  }

  void note_last(const trace::Span& span) {
    last_end_ns = span.end_ns;
    last_name = span.name.text;
  }

  std::optional<int64_t> end_ns_;
  std::vector<Nesting> nestings_;
  trace::NameCache<Role> roles_;
};

std::vector<Blocked> blocked_in_calls(const trace::CollectiveLog& log, const IntervalSet& compute) {
  std::vector<size_t> order(log.calls.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](size_t a, size_t b) { return log.calls[a].end_ns < log.calls[b].end_ns; });
  std::vector<Blocked> blocked(order.size());
  int64_t counted_to_ns = 0;
  for (const size_t index : order) {
    const trace::CollectiveCall& call = log.calls[index];
    if (!call.timed) continue;
    const int64_t from_ns = std::max(call.begin_ns, std::exchange(counted_to_ns, call.end_ns));
    const double idle_ns = static_cast<double>(call.end_ns - from_ns) - compute.within_ns(from_ns, call.end_ns);
    blocked[index] = {from_ns, static_cast<float>(std::max(idle_ns, 0.0))};
  }
  return blocked;
}

RankRecord::Ending ending_in(const trace::FileInfo& file_info) {
  using Ending = RankRecord::Ending;
  if (file_info.metadata.contains("snapshot")) {
    if (!file_info.complete) return Ending::kUnknown;
    if (is_snapshot_for(file_info, trace::kHangReason)) return Ending::kHung;
    return is_snapshot_for(file_info, trace::kExceptionReason) ? Ending::kFailed : Ending::kRunning;
  }
  if (file_info.being_written) return Ending::kRunning;
  if (!file_info.complete) return file_info.has_last_records ? Ending::kKilled : Ending::kUnknown;
  return file_info.metadata.contains("failed") ? Ending::kFailed : Ending::kStopped;
}

// Says what the rank was doing at its end, on the thread that had been inside a span for the longest time.
std::string describe_last(const trace::FileInfo& file_info, const OverlapWatcher& watcher, int64_t end_ns) {
  const auto& open = file_info.in_flight;
  const auto oldest =
      std::max_element(open.begin(), open.end(), [](auto& a, auto& b) { return a.open_ns < b.open_ns; });
  if (oldest == open.end()) {
    if (watcher.last_name.empty()) return "had not run any operator";
    return fmt::format("was outside any operator or scope; its last span, {}, had ended {} earlier",
                       shortened(watcher.last_name),
                       format_duration(static_cast<uint64_t>(std::max<int64_t>(end_ns - watcher.last_end_ns, 0))));
  }
  std::vector<std::string> names;
  for (const trace::InFlight& span : open) {
    if (span.tid == oldest->tid) names.push_back(shortened(span.name));
  }
  if (names.size() > kMaxOpenSpansNamed) {
    names.erase(names.begin() + 2, names.end() - kMaxOpenSpansNamed / 2);
    names[1] = "...";
  }
  return fmt::format("was in {}", fmt::join(names, " > "));
}

std::string describe_last_place(const trace::FileInfo& file_info) {
  if (!file_info.last_samples) return "";
  const std::vector<LastPlace> places = last_places_of(*file_info.last_samples, file_info.pid);
  return places.empty() || places.front().where.function.empty()
             ? ""
             : fmt::format(" (in Python: {})", places.front().text());
}

}  // namespace

trace::FileInfo read_rank(trace::Trace& trace, size_t process, trace::Sink& sink, const trace::Progress& progress,
                          trace::Steps& steps, RankRecord& record) {
  OverlapWatcher overlap(sink, trace.end_of(process));
  trace::CollectiveWatcher collectives(overlap,
                                       std::min<size_t>(kMaxCallsOfAllRanks / trace.processes().size(), 1 << 17));
  trace::FileInfo file_info = trace.read_with_steps(process, collectives, progress, steps);
  record.start_up_end_ns = steps.start_up_end_ns;
  record.process = process;
  record.rank = trace.processes()[process].rank.value_or(0);
  record.world_size = trace.processes()[process].world_size;
  record.log = collectives.finish();
  trace::count_hits(file_info, trace::limit::kCollectives, record.log.left_out);

  IntervalSet& compute = overlap.communicates_on_device ? overlap.device_compute : overlap.compute;
  compute.close();
  record.blocked = blocked_in_calls(record.log, compute);

  if (const auto end_ns = trace.end_of(process)) {
    record.ending = ending_in(file_info);
    record.end_ns = *end_ns;
    record.last_operator_ns = overlap.last_operator_ns;
    record.last_doing = describe_last(file_info, overlap, *end_ns) + describe_last_place(file_info);
  }
  return file_info;
}

std::vector<std::vector<Member>> members_by_group(Ranks ranks) {
  std::map<uint64_t, size_t> indices;
  std::vector<std::vector<Member>> groups;
  for (const RankRecord* record : ranks) {
    for (size_t group = 0; group < record->log.groups.size(); ++group) {
      const auto [entry, is_new] = indices.try_emplace(record->log.groups[group].id, groups.size());
      if (is_new) groups.emplace_back();
      groups[entry->second].push_back({record, static_cast<uint16_t>(group)});
    }
  }
  return groups;
}

}  // namespace opscope::analysis

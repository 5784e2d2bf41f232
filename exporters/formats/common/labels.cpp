#include "exporters/formats/common/labels.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/info.hpp"

namespace opscope::exporters {

std::string process_label(const trace::Trace& trace, const trace::Process& process) {
  const auto& all = trace.processes();
  const bool hosts_differ =
      std::any_of(all.begin(), all.end(), [&](const trace::Process& other) { return other.host != process.host; });
  std::string label = process.rank ? fmt::format("rank {}: {}", *process.rank, process.name) : process.name;
  if (!process.host.empty() && (process.rank || hosts_differ)) label += " on " + process.host;
  return label;
}

TrackLabels::Label TrackLabels::add(const trace::Track& track) {
  const bool is_thread = track.kind == trace::Track::Kind::kThread;
  if (is_thread && track.lane == 0) {
    const auto [entry, is_new] = ids_.try_emplace(track.tid, track.tid);
    if (is_new && track.tid != 0 && track.tid < kFirstSpare) return {track.tid, track.name};
    return {entry->second = spare_id(), fmt::format("{} {}", track.name, track.tid)};
  }
  // A lane's name has its thread's id, by which a reader joins the two again.
  const auto thread = ids_.find(track.tid);
  std::string name =
      is_thread ? fmt::format("{} {}", track.name, thread != ids_.end() ? thread->second : track.tid) : track.name;
  if (track.lane > 0) name += fmt::format(" (lane {})", track.lane);
  return {spare_id(), name};
}

std::vector<trace::Argument> completeness_of(const std::vector<trace::FileInfo>& file_infos) {
  const trace::FileInfo all = analysis::combine(file_infos);
  std::vector<trace::Argument> facts{{"spans", static_cast<int64_t>(all.spans)},
                                     {"cut", static_cast<int64_t>(all.cut)},
                                     {"dropped", static_cast<int64_t>(all.dropped.total())},
                                     {"complete", all.complete}};
  uint64_t hits = 0;
  for (const auto& [key, count] : all.limit_hits) hits += count;
  if (hits > 0) facts.push_back({"limit_hits", static_cast<int64_t>(hits)});
  return facts;
}

}  // namespace opscope::exporters

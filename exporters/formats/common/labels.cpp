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
  if (is_thread && track.lane == 0 && track.tid != 0 && track.tid < kFirstSpare && taken_.insert(track.tid).second) {
    return {track.tid, track.name};
  }
  std::string name = is_thread ? fmt::format("{} {}", track.name, track.tid) : track.name;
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

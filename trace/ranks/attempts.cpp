#include "trace/ranks/attempts.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

namespace opscope::trace {
namespace {

constexpr size_t kMaxRankRuns = 8;

struct RankSource {
  size_t index;
  uint32_t rank;
  Source* source;
};

// Used when some attempt lacks a rank. A new attempt starts when a rank appears again, or when a process starts after
// all processes of the current attempt have ended.
void split_by_time(std::span<const RankSource> all, std::vector<Attempt>& attempts) {
  std::set<uint32_t> present;
  double end_ns = 0;
  for (const auto& [index, rank, source] : all) {
    const auto start_ns = static_cast<double>(source->start_wall_ns());
    if (present.empty() || present.contains(rank) || start_ns > end_ns) {
      attempts.emplace_back();
      present.clear();
      end_ns = start_ns;
    }
    present.insert(rank);
    attempts.back().push_back(index);
    end_ns = std::max(end_ns, start_ns + static_cast<double>(source->duration_ns()));
  }
}

// Splits the recordings of one world size into attempts. torchrun's restart count cannot be used for this, because it
// differs between the hosts of one attempt.
void split_world(std::span<const RankSource> all, std::vector<Attempt>& attempts) {
  std::map<uint32_t, std::vector<size_t>> by_rank;
  for (const RankSource& one : all) by_rank[one.rank].push_back(one.index);
  const size_t count = by_rank.begin()->second.size();
  if (std::any_of(by_rank.begin(), by_rank.end(), [&](const auto& rank) { return rank.second.size() != count; })) {
    return split_by_time(all, attempts);
  }
  // Every rank's n-th recording belongs to the same attempt, however far apart the ranks' clocks are.
  for (size_t turn = 0; turn < count; ++turn) {
    Attempt& attempt = attempts.emplace_back();
    for (const auto& [rank, indices] : by_rank) attempt.push_back(indices[turn]);
  }
}

}  // namespace

std::vector<Attempt> find_attempts(std::span<const std::unique_ptr<Source>> sources) {
  std::map<uint32_t, std::vector<RankSource>> by_world_size;
  std::vector<uint32_t> ranks(sources.size());
  for (size_t index = 0; index < sources.size(); ++index) {
    const Process process = sources[index]->process();
    if (!process.rank) continue;
    ranks[index] = *process.rank;
    by_world_size[process.world_size].push_back({index, *process.rank, sources[index].get()});
  }
  std::vector<Attempt> attempts;
  for (const auto& [size, all] : by_world_size) split_world(all, attempts);
  for (Attempt& attempt : attempts) {
    std::sort(attempt.begin(), attempt.end(), [&](size_t a, size_t b) { return ranks[a] < ranks[b]; });
  }
  std::sort(attempts.begin(), attempts.end());
  return attempts;
}

std::string list_ranks(std::span<const uint32_t> ranks) {
  std::vector<std::string> runs;
  size_t at = 0;
  while (at < ranks.size() && runs.size() < kMaxRankRuns) {
    size_t last = at;
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    // A run of up to four ranks is listed in full, so that a text search for one of them finds it.
    if (last - at < 4) last = at;
    runs.push_back(last == at ? std::to_string(ranks[at]) : fmt::format("{}-{}", ranks[at], ranks[last]));
    at = last + 1;
  }
  if (at < ranks.size()) runs.push_back(fmt::format("{} more", ranks.size() - at));
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  for (size_t run = 0; run < runs.size(); ++run) {
    text += (run == 0 ? "" : (run + 1 == runs.size() ? " and " : ", ")) + runs[run];
  }
  return text;
}

}  // namespace opscope::trace

#include "trace/replay/stats_replay.hpp"

#include <algorithm>

#include "recording/stats/stats_aggregator.hpp"
#include "trace/model/limit_hits.hpp"

namespace opscope::trace {
namespace {

void fold_thread(recording::Reader& reader, Replay& replay, const recording::ThreadChunks& thread,
                 recording::StatsAggregator& folder) {
  bool writing = false;
  for (const recording::ChunkPlace& place : thread.chunks) {
    const recording::Chunk* chunk = reader.read_chunk(place);
    if (chunk == nullptr) {
      ++replay.file_info.damaged_chunks;
      replay.file_info.dropped.damaged += place.spans;
    }
    const bool is_new = chunk != nullptr && !folder.has(chunk->header);
    if (is_new) folder.add(*chunk);
    writing = is_new && (place.flags & recording::kSealed) == 0;
  }
  if (!writing) return;
  for (const auto& open : folder.open()) {
    if (open.row == nullptr) continue;
    const uint64_t open_ns = replay.timebase.length_ns(excess(replay.end, open.begin));
    replay.add_in_flight(thread.tid, thread.name, replay.names[open.name], open_ns);
  }
  folder.cut_open(replay.end);
}

void send_row(Replay& replay, const recording::StatsRow& row) {
  const recording::StatsTotals& totals = row.totals;
  const auto ns = [&](recording::Ticks ticks) { return replay.timebase.length_ns(ticks); };
  // A detached span's own time can be counted in part twice, if it was open across a change of chunk.
  Totals converted{replay.names[static_cast<recording::NameId>(totals.name)],
                   totals.count,
                   std::min(totals.cut, totals.count),
                   ns(totals.total),
                   ns(totals.sum),
                   ns(std::min(totals.self, totals.total)),
                   ns(std::min(totals.min, totals.max)),
                   ns(totals.max),
                   {}};
  if (replay.file_info.sample) {
    converted.self_ns = 0;
    if (converted.name.category == Category::kOperator) {
      converted.share = *replay.file_info.sample;
      converted.total_ns = converted.sum_ns;  // The table leaves out a nested call only if it has the outer one too.
    }
  }
  row.durations.for_each([&](uint64_t step, uint64_t count) {
    converted.durations.emplace_back(ns(recording::Histogram::middle_of(step)), count);
  });
  if (totals.name == recording::kInlineName) count_hits(replay.file_info, limit::kStatsNames, totals.count);
  replay.file_info.spans += totals.count;
  replay.file_info.cut += converted.cut;
  replay.sink.totals(converted);
}

}  // namespace

void replay_stats(recording::Reader& reader, Replay& replay) {
  // Lost names share a row as scopes do: a row is large, and a damaged chunk can use any number of them.
  recording::StatsAggregator folder(recording::StatsTable::decode(replay.contents.stats), [&](recording::NameId id) {
    return !replay.contents.names.contains(id) || replay.names[id].category == Category::kScope;
  });
  for (const auto& [number, thread] : replay.contents.threads) fold_thread(reader, replay, thread, folder);
  folder.finish(replay.end);
  for (const auto& [name, row] : folder.table().rows) {
    if (row.totals.count > 0) send_row(replay, row);
  }
  replay.file_info.threads = folder.table().writers;
  replay.file_info.dropped.unpaired = folder.table().unpaired;
}

}  // namespace opscope::trace

#include "trace/replay/stats_replay.hpp"

#include <algorithm>

#include "recording/stats/stats_aggregator.hpp"
#include "trace/model/limit_hits.hpp"

namespace opscope::trace {
namespace {

void aggregate_thread(recording::Reader& reader, Replay& replay, const recording::ThreadChunks& thread,
                      recording::StatsAggregator& aggregator) {
  bool writing = false;
  for (const recording::ChunkPlace& place : thread.chunks) {
    const recording::Chunk* chunk = reader.read_chunk(place);
    if (chunk == nullptr) {
      ++replay.file_info.damaged_chunks;
      replay.file_info.dropped.damaged += place.spans;
    }
    const bool is_new = chunk != nullptr && !aggregator.has(chunk->header);
    if (is_new) aggregator.add(*chunk);
    writing = is_new && (place.flags & recording::kSealed) == 0;
  }
  if (!writing) return;
  for (const auto& open : aggregator.open()) {
    if (open.row == nullptr) continue;
    const uint64_t open_ns = replay.timebase.length_ns(excess(replay.end, open.begin));
    replay.add_in_flight(thread.tid, thread.name, replay.names[open.name], open_ns);
  }
  aggregator.cut_open(replay.end);
}

void send_row(Replay& replay, const recording::StatsRow& row) {
  const recording::StatsTotals& totals = row.totals;
  const auto ns = [&](recording::Ticks ticks) { return replay.timebase.length_ns(ticks); };
  // Self time is capped at the total: part of a detached span's self time can count twice if it was open across chunks.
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
      // `total` omits a recursive call only if the outer call was sampled too, so it cannot be scaled up. Use the plain
      // sum.
      converted.total_ns = converted.sum_ns;
    }
  }
  row.durations.for_each([&](uint64_t bucket, uint64_t count) {
    converted.durations.emplace_back(ns(recording::DurationHistogram::middle_of(bucket)), count);
  });
  if (totals.name == recording::kInlineName) count_hits(replay.file_info, limit::kStatsNames, totals.count);
  replay.file_info.spans += totals.count;
  replay.file_info.cut += converted.cut;
  replay.sink.totals(converted);
}

}  // namespace

void replay_stats(recording::Reader& reader, Replay& replay) {
  // Ids whose names were lost are treated as scopes, which share one row once the table is full. A row is large, and a
  // damaged chunk can hold any number of such ids.
  recording::StatsAggregator aggregator(
      recording::StatsTable::decode(replay.contents.stats), [&](recording::NameId id) {
        return !replay.contents.names.contains(id) || replay.names[id].category == Category::kScope;
      });
  for (const auto& [number, thread] : replay.contents.threads) aggregate_thread(reader, replay, thread, aggregator);
  aggregator.finish(replay.end);
  for (const auto& [name, row] : aggregator.table().rows) {
    if (row.totals.count > 0) send_row(replay, row);
  }
  replay.file_info.threads = aggregator.table().writers;
  replay.file_info.dropped.unpaired = aggregator.table().unpaired;
}

}  // namespace opscope::trace

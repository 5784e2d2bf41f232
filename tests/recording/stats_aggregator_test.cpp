#include "recording/stats/stats_aggregator.hpp"

#include <gtest/gtest.h>

#include <random>

namespace opscope::tests {
namespace {

// Makes the records of random calls, some recursive and some keyed, and adds up their times from the calls themselves.
struct RandomCalls {
  using Kind = recording::RecordKind;
  static constexpr uint32_t kNames = 4;

  void put(Kind kind, uint32_t argument) {
    const recording::Ticks delta = random() % 500;
    now += delta;
    chunk->records[chunk->header.words++] = recording::make_record(kind, argument, delta);
  }

  // Returns its duration.
  recording::Ticks call(uint32_t depth, uint32_t names_around) {
    const auto name = static_cast<uint32_t>(1 + random() % kNames);
    const bool keyed = random() % 8 == 0;
    put(keyed ? Kind::kBeginKeyed : Kind::kBegin, name);
    if (keyed) chunk->records[chunk->header.words++] = 2 * now + 1;
    const recording::Ticks begin = now;
    recording::Ticks children = 0;
    for (auto left = depth < 4 ? random() % 3 : 0; left > 0; --left)
      children += call(depth + 1, names_around | 1 << name);
    put(Kind::kEnd, depth);

    const recording::Ticks duration = now - begin;
    recording::StatsTotals& totals = expected[name];
    totals.min = totals.count++ == 0 ? duration : std::min(totals.min, duration);
    totals.max = std::max(totals.max, duration);
    totals.sum += duration;
    totals.self += duration - children;
    totals.total += (names_around & 1 << name) == 0 ? duration : 0;
    return duration;
  }

  std::mt19937_64 random{3};
  std::unique_ptr<recording::Chunk> chunk = std::make_unique<recording::Chunk>();
  recording::Ticks now = 0;
  std::map<recording::NameId, recording::StatsTotals> expected;
};

TEST(StatsAggregator, AddsUpRandomCallsToTheTick) {
  RandomCalls calls;
  while (calls.chunk->header.words < recording::kChunkWords - 100) calls.call(0, 0);
  calls.chunk->header.writer = 1;
  calls.chunk->header.last = calls.now;
  recording::StatsAggregator folder({}, [](recording::NameId /*id*/) { return false; });
  folder.add(*calls.chunk);

  const auto figures = [](const auto& t) { return std::array{t.count, t.cut, t.total, t.sum, t.self, t.min, t.max}; };
  ASSERT_EQ(folder.table().rows.size(), RandomCalls::kNames);
  for (const auto& [name, row] : folder.table().rows) EXPECT_EQ(figures(row.totals), figures(calls.expected.at(name)));
  EXPECT_TRUE(folder.open().empty());
}

}  // namespace
}  // namespace opscope::tests

// Tests with files that have valid checksums, but contents that no writer would produce.
#include <ctime>

#include "analysis/summary/summary.hpp"
#include "base/failure.hpp"
#include "recording/stats/stats_aggregator.hpp"
#include "tests/fuzz/input.hpp"
#include "tests/support/recordings.hpp"

namespace opscope::tests {
namespace {

using recording::ChunkHeader;
using recording::EntryKind;
using recording::kMaxDepth;
using recording::kMaxNameSize;
using recording::make_record;
using recording::RecordKind;
using recording::Word;

class Hostile : public testing::Test {
 protected:
  // A tick is a nanosecond.
  Hostile() {
    add_entry(EntryKind::kClock, bytes_of(recording::ClockSnapshot{0, 0, 0}));
    add_entry(EntryKind::kClock, bytes_of(recording::ClockSnapshot{1'000'000, 1'000'000, 1'000'000}));
  }

  void add_entry(EntryKind kind, std::string_view body) {
    parts_ += make_part(fuzz::Part::kJournal, make_entry(kind, body));
  }

  void add_name(recording::NameId id, const std::string& text) {
    add_entry(EntryKind::kName, std::string(bytes_of(recording::NameEntry{id, {}})) + text);
  }

  void add_table(const recording::StatsTable& table) { parts_ += make_part(fuzz::Part::kStats, "\1", table.encode()); }

  void add_chunk(const std::vector<Word>& records, uint32_t depth = 0) {
    ChunkHeader header{};
    header.writer = 1;
    header.sequence = sequence_++;
    header.depth = depth;
    parts_ += make_part(fuzz::Part::kChunk, bytes_of(header),
                        {reinterpret_cast<const char*>(records.data()), records.size() * sizeof(Word)});
  }

  const std::string& save() {
    EXPECT_TRUE(File(path_, O_WRONLY | O_CREAT | O_TRUNC).write(fuzz::unpack(parts_).files.at(0).recording));
    return path_;
  }

  analysis::Summary summarize() {
    trace::Trace trace({save()});
    return analysis::summarize(trace, {});
  }

  // The processor time to summarize 100,000 calls that are made inside `depth` spans of another name.
  double seconds_at_depth(uint32_t depth) {
    const std::string before = parts_;
    sequence_ = 0;
    for (uint32_t open = 0; open < depth; open += 1000) {
      add_chunk(std::vector<Word>(1000, make_record(RecordKind::kBegin, 1, 0)), open);
    }
    std::vector<Word> calls;
    for (int call = 0; call < 2000; ++call) {
      calls.insert(calls.end(), {make_record(RecordKind::kBegin, 2, 0), make_record(RecordKind::kEnd, depth, 0)});
    }
    for (int chunk = 0; chunk < 50; ++chunk) add_chunk(calls, depth);
    trace::Trace trace({save()});
    const std::clock_t start = std::clock();
    EXPECT_EQ(analysis::summarize(trace, {.sort = "count"}).rows.at(0).count, 100'000U);
    parts_ = before;
    return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  }

  void expect_depth_to_cost_little() {
    const double shallow = seconds_at_depth(0);
    EXPECT_LT(seconds_at_depth(16000), 20 * shallow + 0.1);
  }

  Folder folder_;
  std::string path_ = folder_ / "run.opscope";
  std::string parts_;
  uint64_t sequence_ = 0;
};

TEST_F(Hostile, ANameLongerThanTheFormatAllowsIsClipped) {
  add_name(1, std::string(2 * kMaxNameSize, 'a'));
  std::vector<Word> records(1 + 2 * kMaxNameSize / sizeof(Word), 0x6262626262626262);
  records[0] = make_record(RecordKind::kNameText, 2 * kMaxNameSize, 0);
  records.insert(records.end(), {make_record(RecordKind::kBegin, 0, 1), make_record(RecordKind::kBegin, 1, 1)});
  add_chunk(records);
  EXPECT_EQ(read_back(save()).only(std::string(kMaxNameSize, 'a')).parent, std::string(kMaxNameSize, 'b'));
}

TEST_F(Hostile, AHugeMetadataKeyIsSkipped) {
  add_entry(EntryKind::kMetadata, std::string(10'000, 'k') + '\0' + "value");
  add_entry(EntryKind::kMetadata, std::string("key") + '\0' + "value");
  EXPECT_EQ(read_back(save()).file_info.metadata, (std::map<std::string, std::string>{{"key", "value"}}));
}

TEST_F(Hostile, ALongNameIsNotCopiedWholeForEverySpanInFlight) {
  add_name(1, std::string(kMaxNameSize, 'a'));
  add_chunk(std::vector<Word>(4000, make_record(RecordKind::kBegin, 1, 1)));
  for (const bool stats : {false, true}) {
    if (stats) add_table({});
    const auto in_flight = summarize().file_infos.at(0).in_flight;
    ASSERT_EQ(in_flight.size(), 4000U);
    EXPECT_EQ(in_flight.front().name.size(), kMaxNameSize);
    EXPECT_EQ(in_flight.back().name, std::string(64, 'a') + "...");
  }
}

TEST_F(Hostile, ADeepStackDoesNotSlowEverySpanOfASummary) { expect_depth_to_cost_little(); }

TEST_F(Hostile, ADeepStackDoesNotSlowEverySpanInStatsMode) {
  add_table({});
  expect_depth_to_cost_little();
}

TEST_F(Hostile, TotalsThatContradictThemselvesAreMadeConsistent) {
  recording::StatsTable table;
  table.rows[1].totals = {.name = 1, .count = 2, .cut = 9, .total = 10, .sum = 10, .self = 10, .min = 70, .max = 5};
  add_table(table);
  const analysis::Summary summary = summarize();
  EXPECT_EQ(summary.file_infos.at(0).cut, 2U);
  EXPECT_EQ(summary.rows.at(0).cut, 2U);
  EXPECT_EQ(summary.rows.at(0).min_ns, 5U);
  EXPECT_EQ(summary.rows.at(0).max_ns, 5U);
}

TEST_F(Hostile, ASampleThatIsNoShareIsRefused) {
  recording::StatsTable table;
  table.rows[1].totals = {.name = 1, .count = 2, .cut = 0, .total = 6, .sum = 10, .self = 6, .min = 4, .max = 6};
  add_table(table);
  const auto row_with = [&, intact = parts_](const char* sample) {
    parts_ = intact;
    add_entry(EntryKind::kMetadata, std::string("sample") + '\0' + sample);
    return summarize().rows.at(0);
  };
  for (const char* bad : {"", "0", "-0.5", "1.5", "nan", "inf", "1%", "1e-999"}) EXPECT_THROW(row_with(bad), Failure);
  EXPECT_EQ(row_with("0.25").total_ns, 40U);
  EXPECT_EQ(row_with("1").total_ns, 6U);
  EXPECT_EQ(row_with("1e-300").samples, 2U);
}

TEST_F(Hostile, EndlessLostNamesShareARowInStatsMode) {
  add_table({});
  std::vector<Word> records;
  for (uint32_t name = 1; name <= 4000; ++name) records.push_back(make_record(RecordKind::kBegin, name, 1));
  add_chunk(records);
  const analysis::Summary summary = summarize();
  EXPECT_EQ(summary.file_infos.at(0).spans, 4000U);
  EXPECT_EQ(summary.rows.size(), recording::StatsAggregator::kMaxRows + 1);
}

TEST_F(Hostile, WriterNumbersThatLeapAheadTakeBoundedMemory) {
  recording::StatsAggregator folder({}, [](recording::NameId /*id*/) { return false; });
  const auto chunk = std::make_unique<recording::Chunk>();
  for (int leap = 0; leap < 10; ++leap) {
    chunk->header.writer += 60'000;
    EXPECT_FALSE(folder.has(chunk->header));
    folder.add(*chunk);
    EXPECT_TRUE(folder.has(chunk->header));
  }
  EXPECT_LT(folder.table().next_sequence.size(), 100'000U);
}

TEST_F(Hostile, AChunkRestatesNoMoreSpansThanTheFormatAllows) {
  std::vector<Word> records(1 + 1000 * sizeof(recording::OpenSpan) / sizeof(Word));
  records[0] = make_record(RecordKind::kOpenSpans, 1000 * sizeof(recording::OpenSpan), 0);
  sequence_ = 1;
  add_chunk(records, kMaxDepth);
  EXPECT_EQ(read_back(save()).spans.size(), recording::kMaxRestatedSpans);
}

}  // namespace
}  // namespace opscope::tests

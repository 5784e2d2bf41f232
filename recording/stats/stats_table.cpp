#include "recording/stats/stats_table.hpp"

#include "base/file.hpp"
#include "recording/format/journal.hpp"

namespace opscope::recording {
namespace {

enum class Part : uint32_t { kCounts = 1, kRow = 2, kHalf = 3, kWriter = 4 };

// A stored histogram has one word for each bucket in use: the count, shifted left by this many bits, plus the bucket.
constexpr unsigned kBucketBits = 12;
static_assert(DurationHistogram::kBuckets <= 1 << kBucketBits);

struct Pair {
  uint64_t first;
  uint64_t second;
};

std::string make_part(Part part, std::string_view body, std::string_view tail = {}) {
  return make_entry(static_cast<EntryKind>(part), body, tail);
}

}  // namespace

std::string StatsTable::encode() const {
  std::string bytes = make_part(Part::kCounts, bytes_of(Pair{writers, unpaired}));
  for (const auto& [name, row] : rows) {
    std::string buckets;
    row.durations.for_each(
        [&](uint64_t bucket, uint64_t count) { buckets += bytes_of(count << kBucketBits | bucket); });
    bytes += make_part(Part::kRow, bytes_of(row.totals), buckets);
  }
  for (const auto& [key, half] : halves) bytes += make_part(Part::kHalf, bytes_of(half));
  for (const auto& [writer, sequence] : next_sequence)
    bytes += make_part(Part::kWriter, bytes_of(Pair{writer, sequence}));
  return bytes;
}

StatsTable StatsTable::decode(std::string_view bytes) {
  StatsTable table;
  for_each_entry(bytes, [&](EntryKind kind, std::string_view body) {
    const auto pair = read_struct<Pair>(body);
    switch (static_cast<Part>(kind)) {
      case Part::kCounts:
        table.writers = pair.first;
        table.unpaired = pair.second;
        break;
      case Part::kRow: {
        const auto totals = read_struct<StatsTotals>(body);
        StatsRow& row = table.rows[static_cast<NameId>(totals.name)] = {totals, {}};
        for (size_t at = sizeof totals; at + sizeof(Word) <= body.size(); at += sizeof(Word)) {
          const auto word = read_struct<Word>(body.substr(at));
          const uint64_t bucket = word % (1 << kBucketBits);
          if (bucket < DurationHistogram::kBuckets) row.durations.add_to_bucket(bucket, word >> kBucketBits);
        }
        break;
      }
      case Part::kHalf:
        table.halves[pair.first] = read_struct<HalfSpan>(body);
        break;
      case Part::kWriter:
        table.next_sequence[static_cast<uint32_t>(pair.first)] = pair.second;
        break;
    }
  });
  return table;
}

}  // namespace opscope::recording

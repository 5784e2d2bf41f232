#include "recording/stats/stats_table.hpp"

#include <utility>

#include "base/file.hpp"
#include "recording/format/journal.hpp"

namespace opscope::recording {
namespace {

enum class Part : uint32_t { kCounts = 1, kRow = 2, kHalf = 3, kWriter = 4 };

struct Pair {
  uint64_t first;
  uint64_t second;
};

std::string make_part(Part part, std::string_view body, std::string_view tail = {}) {
  return make_entry(static_cast<EntryKind>(part), body, tail);
}

}  // namespace

Ticks Histogram::middle_of(uint64_t step) {
  const uint64_t octave = step >> kStepBits;
  if (octave == 0) return step;
  const uint64_t width = uint64_t{1} << (octave - 1);
  return (step - ((octave - 1) << kStepBits)) * width + width / 2;
}

[[gnu::noinline]] void Histogram::make_room_for(uint64_t step) {
  if (counts_.empty()) first_ = step;
  if (step < first_) counts_.insert(counts_.begin(), std::exchange(first_, step) - step, 0);
  counts_.resize(std::max<size_t>(counts_.size(), step - first_ + 1));
}

std::string StatsTable::encode() const {
  std::string bytes = make_part(Part::kCounts, bytes_of(Pair{writers, unpaired}));
  for (const auto& [name, row] : rows) {
    std::string steps;
    row.durations.for_each([&](uint64_t step, uint64_t count) { steps += bytes_of(count << 12 | step); });
    bytes += make_part(Part::kRow, bytes_of(row.totals), steps);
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
          if (word % 4096 < Histogram::kSteps) row.durations.add(word % 4096, word >> 12);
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

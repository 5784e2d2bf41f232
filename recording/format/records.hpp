// Walks the records of a chunk.
#pragma once

#include <algorithm>
#include <cstring>
#include <span>
#include <string_view>
#include <vector>

#include "recording/format/layout.hpp"

namespace opscope::recording {

struct Record {
  RecordKind kind;
  uint32_t argument;
  Ticks ticks;
  std::span<const Word> payload;

  // The payload as bytes. Use it only for the kinds whose argument is a size.
  std::string_view bytes() const { return {reinterpret_cast<const char*>(payload.data()), argument}; }
};

// A place among a chunk's words, and the time of the record before it.
struct RecordCursor {
  explicit RecordCursor(const Chunk& chunk)
      : at(chunk.records.data()), end(at + chunk.header.words), ticks(chunk.header.first) {}

  // Reads the next record, even if its kind is unknown. Returns false if no whole record is left.
  bool next(Record& record) {
    if (at == end || payload_words_of(*at) >= static_cast<size_t>(end - at)) return false;
    const Word word = *at++;
    const size_t size = payload_words_of(word);
    ticks = kind_of(word) == RecordKind::kTime ? *at : ticks + delta_of(word);
    record = {kind_of(word), argument_of(word), ticks, {at, size}};
    at += size;
    return true;
  }

  const Word* at;
  const Word* end;
  Ticks ticks;
};

// Calls visit(const Record&) for each whole record.
template <typename Visit>
void for_each_record(const Chunk& chunk, Visit visit) {
  RecordCursor cursor(chunk);
  for (Record record{}; cursor.next(record);) visit(record);
}

// The outermost spans that were open when the chunk started.
inline std::vector<OpenSpan> restated_spans(const Chunk& chunk) {
  const Word first = chunk.header.words > 0 ? chunk.records[0] : 0;
  if (kind_of(first) != RecordKind::kOpenSpans || payload_words_of(first) >= chunk.header.words) return {};
  std::vector<OpenSpan> spans(std::min<size_t>(argument_of(first) / sizeof(OpenSpan), kMaxRestatedSpans));
  if (!spans.empty()) std::memcpy(spans.data(), &chunk.records[1], spans.size() * sizeof(OpenSpan));
  return spans;
}

inline uint32_t count_begins(const Chunk& chunk) {
  constexpr ptrdiff_t kRun = 32;
  // After a record with a payload, more are likely to follow, so a longer stretch is then counted one by one.
  constexpr ptrdiff_t kMixedRun = 256;
  uint32_t begins = 0;
  const Word* at = chunk.records.data();
  for (const Word* const end = at + chunk.header.words; at != end;) {
    // Most records have no payload, and a run of those is counted all at once.
    const Word* const run_end = at + std::min(kRun, end - at);
    uint32_t kinds = 0;
    uint32_t plain_begins = 0;
#pragma omp simd reduction(| : kinds) reduction(+ : plain_begins)
    for (const Word* word = at; word < run_end; ++word) {
      const uint32_t kind = head_of(*word) & 0xff;
      kinds |= kind;
      plain_begins += kind == static_cast<uint32_t>(RecordKind::kBegin) ? 1 : 0;
    }
    if ((kinds >> 6) == 0) {
      begins += plain_begins;
      at = run_end;
      continue;
    }
    for (const Word* const mixed_end = at + std::min(kMixedRun, end - at); at < mixed_end;) {
      const Word word = *at++;
      const RecordKind kind = kind_of(word);
      if (static_cast<uint8_t>(kind) >> 6 == 0) {
        begins += kind == RecordKind::kBegin ? 1 : 0;
        continue;
      }
      if (payload_words_of(word) > static_cast<size_t>(end - at)) return begins;
      at += payload_words_of(word);
      begins += kind == RecordKind::kBeginKeyed || kind == RecordKind::kTrackSpan ? 1 : 0;
    }
  }
  return begins;
}

}  // namespace opscope::recording

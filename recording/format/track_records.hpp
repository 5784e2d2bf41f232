// The layouts of the channel's records: the spans and counters that tracers put on tracks of their own.
// docs/format.md specifies them; change the two together.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "recording/format/journal.hpp"
#include "recording/format/layout.hpp"

namespace opscope::recording {

enum class TrackKind : uint32_t { kStream = 1, kOther = 2 };

// Interned as a detail, followed by the track's name.
struct TrackEntry {
  TrackKind kind;
  uint32_t device;
  int64_t stream;
};

enum class SpanKind : uint16_t {
  kOther = 0,
  kDeviceOperator = 1,
  kKernel = 2,
  kCopy = 3,
  kMemset = 4,
  kSync = 5,
  kRuntimeCall = 6,
  kDriverCall = 7,
  kOverhead = 8,
  kGarbageCollection = 9,
};

// Followed by `name_size` bytes of a name that could not be interned, and then by arguments.
struct TrackSpan {
  int64_t begin;
  int64_t end;
  int64_t launched;  // When thread `tid` launched the work, on `launch_clock`.
  int64_t inner_ns;  // Time that belongs to launched spans nested in this one, so that it is not counted twice.
  uint64_t correlation;
  NameId track;  // 0 puts the span on thread `tid`, among the operators.
  NameId name;
  NameId arguments;  // Further arguments that many spans share, or 0.
  uint32_t tid;      // 0 if it was not launched.
  SpanKind kind;
  ClockId clock;
  ClockId launch_clock;
  uint16_t name_size;

  bool was_launched() const { return tid != 0 && track != 0; }
};

// Returns nothing for a record that is too short, that ends before it begins, or that has neither a track nor a thread.
inline std::optional<TrackSpan> read_track_span(std::string_view bytes) {
  const auto span = read_struct<TrackSpan>(bytes);
  if (bytes.size() < sizeof span || span.end < span.begin || (span.tid | span.track) == 0) return std::nullopt;
  return span;
}

// Readers cap the count in a kTracerLoss record at this, so that nonsense in a damaged file cannot overflow their sums.
inline constexpr uint64_t kMaxTracerLoss = uint64_t{1} << 40;

struct CounterRecord {
  int64_t time;
  uint64_t value;  // The bits of a double.
  NameId counter;  // A detail: the counter's name, a zero byte, and the unit.
  uint32_t clock;
};

static_assert(sizeof(TrackEntry) == 16 && sizeof(TrackSpan) == 64 && sizeof(CounterRecord) == 24);

// An argument is this header, then its key, then its value: 8 bytes for a number or a boolean, and otherwise text.
struct ArgumentHeader {
  enum class Type : uint8_t { kInteger = 1, kReal = 2, kTruth = 3, kText = 4, kIntegers = 5 };
  Type type;
  uint8_t key_size;
  uint16_t value_size;
};

// Calls visit(type, key, value) for each whole argument.
template <typename Visit>
void for_each_argument(std::string_view bytes, Visit visit) {
  while (bytes.size() >= sizeof(ArgumentHeader)) {
    const auto header = read_struct<ArgumentHeader>(bytes);
    bytes.remove_prefix(sizeof header);
    if (size_t{header.key_size} + header.value_size > bytes.size()) return;
    visit(header.type, bytes.substr(0, header.key_size), bytes.substr(header.key_size, header.value_size));
    bytes.remove_prefix(size_t{header.key_size} + header.value_size);
  }
}

}  // namespace opscope::recording

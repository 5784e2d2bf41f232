// The functions with which a tracer writes metadata, and spans and counters on its own tracks and clocks.
// Any thread may call these, at any time. Without a recording they do nothing. Spans may come late and in any order.
#pragma once

#include <concepts>
#include <span>
#include <string>
#include <string_view>

#include "base/file.hpp"
#include "recording/format/track_records.hpp"

namespace opscope::hooks::tracks {

using recording::ClockId;
using recording::kMonotonicClock;
using recording::kTicksClock;
using recording::NameId;
using recording::SpanKind;

// Named values that describe a span or a device. Use torch.profiler's keys where it has one.
class Arguments {
 public:
  template <std::integral Number>
  Arguments& add(std::string_view key, Number number) {
    const auto value = static_cast<int64_t>(number);
    return put(std::same_as<Number, bool> ? Type::kTruth : Type::kInteger, key, bytes_of(value));
  }
  Arguments& add(std::string_view key, double number) {
    return put(Type::kReal, key, bytes_of(std::bit_cast<uint64_t>(number)));
  }
  Arguments& add(std::string_view key, std::string_view text);
  Arguments& add(std::string_view key, std::span<const int64_t> numbers);

  std::string_view bytes() const { return bytes_; }
  void clear() { bytes_.clear(); }

 private:
  using Type = recording::ArgumentHeader::Type;
  // An argument that would take the total past kMaxNameSize is left out, and counted.
  Arguments& put(Type type, std::string_view key, std::string_view value);

  std::string bytes_;
};

// These return an id that is valid for the life of the process, or 0 if the name table is full. Each call hashes its
// text, so keep the result.
NameId intern(std::string_view bytes) noexcept;
NameId stream_track(std::string_view name, uint32_t device, int64_t stream);
NameId other_track(std::string_view name);
NameId counter(std::string_view name, std::string_view unit);

// Returns the id of the tracer's clock with this name. It must count nanoseconds, from any origin, at nearly the true
// rate.
ClockId own_clock(std::string_view name);
// Records that the clock read `ns` at some moment between these ticks. Call it at each start, and about once a second.
void tie_clock(ClockId clock, int64_t ns, recording::Ticks earliest, recording::Ticks latest) noexcept;

struct Span {
  SpanKind kind = SpanKind::kOther;
  NameId track = 0;  // 0 for a runtime or driver call, which is shown on thread `tid`, inside its operator.
  std::string_view name{};
  ClockId clock = kTicksClock;
  int64_t begin = 0;
  int64_t end = 0;

  // For a span on a track: the thread that launched the work, and when. The reader charges the work to the span that
  // was innermost on that thread at that moment, and never shows it earlier. If a call launched it, give the call's
  // begin.
  uint32_t tid = 0;
  ClockId launch_clock = kTicksClock;
  int64_t launched = 0;
  int64_t inner_ns = 0;  // Time that belongs to launched spans nested in this one.

  uint64_t correlation = 0;
  std::string_view common_arguments{};  // Arguments that many spans share. They are stored once.
  std::string_view arguments{};
};

void write(const Span& span) noexcept;
void write_counter(NameId counter, ClockId clock, int64_t time, double value) noexcept;
// Counts spans that the tracer could not write, so that readers report them.
void count_lost(uint64_t spans) noexcept;

// Flight mode's ring never overwrites these. They share 224 KiB. A later value replaces an earlier one.
void set_metadata(std::string_view key, std::string_view value);
void describe_device(uint32_t device, const Arguments& properties);

}  // namespace opscope::hooks::tracks

// What a tracer writes beside the operators: spans and counters on tracks of its own, on any clock, and metadata.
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

// Named values that describe a span or a device. Use the keys that torch.profiler has. One thread at a time.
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
  // What does not fit a name's size is left out, and counted.
  Arguments& put(Type type, std::string_view key, std::string_view value);

  std::string bytes_;
};

// The ids last as long as the process, and cost a hash, so keep them. 0 means that the room for names is used up.
NameId intern(std::string_view bytes) noexcept;
NameId stream_track(std::string_view name, uint32_t device, int64_t stream);
NameId other_track(std::string_view name);
NameId counter(std::string_view name, std::string_view unit);

// A clock of the tracer's own, which counts nanoseconds from anywhere, at nearly the right rate. Each name has one.
ClockId own_clock(std::string_view name);
// It read `ns` at some moment between these two. Tell of one at each start, and every second or so.
void tie_clock(ClockId clock, int64_t ns, recording::Ticks earliest, recording::Ticks latest) noexcept;

struct Span {
  SpanKind kind = SpanKind::kOther;
  NameId track = 0;  // For a runtime or driver call, none: it lies on thread `tid`, inside the operator that made it.
  std::string_view name{};
  ClockId clock = kTicksClock;
  int64_t begin = 0;
  int64_t end = 0;

  // With a track: the thread that launched it, and when. The reader charges it to the span that was innermost there
  // and then, and never shows it before that moment. Give a call's own begin for the work that it launched.
  uint32_t tid = 0;
  ClockId launch_clock = kTicksClock;
  int64_t launched = 0;
  int64_t inner_ns = 0;  // The part of it that launched spans inside it account for.

  uint64_t correlation = 0;
  std::string_view common_arguments{};  // Those that many spans share. They are interned.
  std::string_view arguments{};
};

void write(const Span& span) noexcept;
void write_counter(NameId counter, ClockId clock, int64_t time, double value) noexcept;
// Spans that the tracer should have written and could not.
void count_lost(uint64_t spans) noexcept;

// These outlast a ring, and have 224 KiB in all. A later value replaces an earlier one.
void set_metadata(std::string_view key, std::string_view value);
void describe_device(uint32_t device, const Arguments& properties);

}  // namespace opscope::hooks::tracks

#include "hooks/tracks.hpp"

#include <array>
#include <limits>

#include "base/text.hpp"
#include "hooks/limit_hits.hpp"
#include "recording/write/channel.hpp"
#include "recording/write/name_table.hpp"

namespace opscope::hooks::tracks {
namespace {

using recording::Channel;
using recording::EntryKind;
using recording::kMaxNameSize;
using recording::NameTable;

constexpr size_t kMaxKeySize = 255;
constexpr size_t kMaxTextSize = 1024;

// The live file has 256 KiB for these entries, and the counts of limits that were hit must fit there too.
constexpr size_t kRoomForMetadata = (256 << 10) - kRoomForLimitHits;

std::string_view clip_and_count(std::string_view text, size_t size) noexcept {
  if (text.size() > size) count_hit(Limit::kLongText);
  return clip_text(text, size);
}

void add_lasting(std::string_view entry) {
  // A recording's number, and the bytes that it has used. The value publishes no other data, so relaxed order is
  // enough.
  static std::atomic<uint64_t> used{0};
  const uint64_t start = uint64_t{NameTable::recording_number()} << 32;
  uint64_t before = used.load(std::memory_order_relaxed);
  uint64_t after = 0;
  do {
    after = std::max(before, start) + entry.size();
    if (after - start > kRoomForMetadata) return count_hit(Limit::kMetadata);
  } while (!used.compare_exchange_weak(before, after, std::memory_order_relaxed));
  NameTable::instance().add_lasting_entry(entry);
}

NameId track(const recording::TrackEntry& entry, std::string_view name) {
  return intern(std::string(bytes_of(entry)).append(clip_and_count(name, kMaxTextSize)));
}

}  // namespace

Arguments& Arguments::add(std::string_view key, std::string_view text) {
  return put(Type::kText, key, clip_and_count(text, kMaxTextSize));
}

Arguments& Arguments::add(std::string_view key, std::span<const int64_t> numbers) {
  return put(Type::kIntegers, key, {reinterpret_cast<const char*>(numbers.data()), numbers.size_bytes()});
}

Arguments& Arguments::put(Type type, std::string_view key, std::string_view value) {
  key = clip_and_count(key, kMaxKeySize);
  const recording::ArgumentHeader header{type, static_cast<uint8_t>(key.size()), static_cast<uint16_t>(value.size())};
  if (bytes_.size() + sizeof header + key.size() + value.size() <= kMaxNameSize) {
    bytes_.append(bytes_of(header)).append(key).append(value);
  } else {
    count_hit(Limit::kArguments);
  }
  return *this;
}

NameId intern(std::string_view bytes) noexcept {
  const auto* name = NameTable::instance().intern(recording::Category::kDetail, clip_and_count(bytes, kMaxNameSize));
  return name != nullptr ? name->id : 0;
}

NameId stream_track(std::string_view name, uint32_t device, int64_t stream) {
  return track({recording::TrackKind::kStream, device, stream}, name);
}

NameId other_track(std::string_view name) { return track({recording::TrackKind::kOther, 0, 0}, name); }

NameId counter(std::string_view name, std::string_view unit) {
  return intern(std::string(clip_and_count(name, kMaxTextSize)).append(1, '\0').append(unit));
}

ClockId own_clock(std::string_view name) {
  // A slot is only ever claimed for a name and compared, so relaxed order is enough.
  static std::array<std::atomic<NameId>, 1024> owners{};
  const NameId owner = intern(name);
  size_t slot = 0;
  for (NameId seen = 0; owner != 0 && slot < owners.size(); ++slot, seen = 0) {
    if (owners[slot].compare_exchange_strong(seen, owner, std::memory_order_relaxed) || seen == owner) {
      return static_cast<ClockId>(recording::kFirstOwnClock + slot);
    }
  }
  return recording::kFirstOwnClock - 1;  // tie_clock() ignores this id, so a reader counts its spans as lost.
}

void tie_clock(ClockId clock, int64_t ns, recording::Ticks earliest, recording::Ticks latest) noexcept try {
  if (clock < recording::kFirstOwnClock || latest - earliest > std::numeric_limits<uint32_t>::max()) return;
  const recording::ClockPair pair{ns, earliest, static_cast<uint32_t>(latest - earliest), clock};
  Channel::instance().post(recording::make_entry(EntryKind::kClockPair, bytes_of(pair)));
} catch (const std::bad_alloc&) {  // A later pair makes up for this one.
}

void write(const Span& span) noexcept {
  const bool is_call = span.kind == SpanKind::kRuntimeCall || span.kind == SpanKind::kDriverCall;
  if (span.track == 0 && !(is_call && span.tid != 0)) return count_lost(1);
  const NameId name = intern(span.name);
  const NameId common = span.common_arguments.empty() ? 0 : intern(span.common_arguments);

  // A name or arguments that did not fit the name table are stored in the span's own record.
  std::array<char, recording::kMaxRecordBytes - sizeof(recording::TrackSpan)> tail;
  size_t size = name == 0 ? clip_text(span.name, kMaxNameSize - 64).copy(tail.data(), tail.size()) : 0;
  const recording::TrackSpan record{
      span.begin, span.end,  span.launched, span.inner_ns,     span.correlation,           span.track, name, common,
      span.tid,   span.kind, span.clock,    span.launch_clock, static_cast<uint16_t>(size)};
  if (name == 0 && size < span.name.size() && span.name.size() <= kMaxNameSize) count_hit(Limit::kLongText);
  if (common == 0) size += span.common_arguments.copy(tail.data() + size, tail.size() - size);
  size += span.arguments.copy(tail.data() + size, tail.size() - size);
  Channel::instance().put(recording::RecordKind::kTrackSpan, bytes_of(record), {tail.data(), size});
}

void write_counter(NameId counter, ClockId clock, int64_t time, double value) noexcept {
  if (counter == 0) return count_hit(Limit::kCounterSamples);
  Channel::instance().put(recording::RecordKind::kCounter,
                          bytes_of(recording::CounterRecord{time, std::bit_cast<uint64_t>(value), counter, clock}));
}

void count_lost(uint64_t spans) noexcept { Channel::instance().count_lost_spans(spans); }

void set_metadata(std::string_view key, std::string_view value) {
  add_lasting(recording::make_metadata_entry(std::string(clip_and_count(key, kMaxKeySize)),
                                             clip_and_count(value, kMaxNameSize)));
}

void describe_device(uint32_t device, const Arguments& properties) {
  add_lasting(recording::make_entry(EntryKind::kDevice, bytes_of(device), properties.bytes()));
}

}  // namespace opscope::hooks::tracks

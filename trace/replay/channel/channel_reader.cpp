#include "trace/replay/channel/channel_reader.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace opscope::trace {
namespace {

using recording::RecordKind;

// Indexed by SpanKind.
constexpr std::array kSpanCategories{Category::kOther,       Category::kDeviceOperator,
                                     Category::kKernel,      Category::kCopy,
                                     Category::kMemset,      Category::kSync,
                                     Category::kRuntimeCall, Category::kDriverCall,
                                     Category::kOverhead,    Category::kGarbageCollection};

}  // namespace

Category ChannelSpan::category() const {
  const auto kind = static_cast<size_t>(record.kind);
  return kind < kSpanCategories.size() ? kSpanCategories[kind] : Category::kOther;
}

Launch ChannelSpan::launch() const {
  const int64_t length_ns = is_device_work(category()) ? end_ns - begin_ns : 0;
  // On a tracer's own clock, inner_ns needs the same correction for drift as the span's length.
  const double own_length = static_cast<double>(record.end) - static_cast<double>(record.begin);
  const double rate =
      record.clock >= recording::kFirstOwnClock && own_length > 0 ? static_cast<double>(length_ns) / own_length : 1;
  const double inner_ns = std::clamp(static_cast<double>(record.inner_ns) * rate, 0.0, static_cast<double>(length_ns));
  return {ordinal, record.tid, launch_ns, std::max<int64_t>(0, length_ns - std::llround(inner_ns))};
}

ChannelReader::ChannelReader(recording::Reader& reader, Replay& replay)
    : reader_(reader), replay_(replay), kept_from_ns_(replay.to_ns(replay.contents.losses.overwritten_until)) {
  read_clocks();
  const auto& chunks = replay_.contents.channel.chunks;
  for (size_t index = 0; index < chunks.size(); ++index) {
    if (!skip_chunk(chunks[index])) scan_chunk(index);
  }
  for (auto& [tid, starts] : starts_) std::sort(starts.begin(), starts.end());
  if (clock_error_ns_) replay_.file_info.metadata["device_clock_error_ns"] = std::to_string(*clock_error_ns_);
}

void ChannelReader::read_clocks() {
  std::map<uint32_t, std::vector<ClockBracket>> brackets;
  Timebase& timebase = replay_.timebase;
  for (const recording::ClockPair& pair : replay_.contents.clock_pairs) {
    const int64_t earliest_ns = timebase.to_ns(pair.earliest);
    brackets[pair.clock].push_back(
        {pair.ns, earliest_ns, std::max(earliest_ns, timebase.to_ns(pair.earliest + pair.width))});
  }
  for (auto& [clock, known] : brackets) clocks_.emplace(clock, std::move(known));
}

std::optional<int64_t> ChannelReader::to_ns(uint32_t clock, int64_t time) {
  if (clock == recording::kTicksClock) return replay_.to_ns(static_cast<recording::Ticks>(time));
  if (clock == recording::kMonotonicClock) return replay_.timebase.from_monotonic(time) + replay_.offset_ns;
  const auto own = clocks_.find(clock);
  if (own == clocks_.end()) return std::nullopt;
  return std::max<int64_t>(0, own->second.to_ns(time)) + replay_.offset_ns;
}

std::optional<ChannelSpan> ChannelReader::decode(const recording::Record& record, uint64_t ordinal) {
  const std::string_view bytes = record.bytes();
  const auto span = recording::read_track_span(bytes);
  if (!span) return std::nullopt;
  const auto begin_ns = to_ns(span->clock, span->begin);
  const auto end_ns = to_ns(span->clock, span->end);
  const auto launch_ns = span->was_launched() ? to_ns(span->launch_clock, span->launched) : begin_ns;
  if (!begin_ns || !end_ns || !launch_ns) return std::nullopt;
  return ChannelSpan{
      *span, std::string(bytes.substr(sizeof *span)), ordinal, *begin_ns, std::max(*begin_ns, *end_ns), *launch_ns};
}

std::optional<int64_t> ChannelReader::time_in_stream(const ChannelSpan& span, uint32_t tid) {
  if (tid == 0) return span.is_call() ? std::nullopt : std::optional(span.begin_ns);
  return span.record.tid == tid ? std::optional(span.launch_ns) : std::nullopt;
}

bool ChannelReader::lies_outside_window(const recording::ChannelIndex& index) {
  int64_t first_ns = Window::kNoEnd;
  int64_t last_ns = 0;
  for (const recording::ClockRange& range : index.ranges) {
    const auto from_ns = to_ns(range.clock, range.first);
    const auto until_ns = to_ns(range.clock, range.last);
    // Spans that have no time, or are too old for the ring, are counted one by one, so their chunk must be read.
    if (!from_ns || !until_ns || *from_ns > *until_ns || *from_ns < kept_from_ns_) return false;
    first_ns = std::min(first_ns, *from_ns);
    last_ns = std::max(last_ns, *until_ns);
  }
  // Work that seems to start before its launch is moved to the launch. It can then end after the chunk's last time, but
  // by no more than the chunk's length.
  const Window& window = replay_.window;
  return first_ns >= window.to_ns || window.from_ns - last_ns > last_ns - first_ns;
}

// Returns true, after adding up its counts, if the chunk need not be read.
bool ChannelReader::skip_chunk(const recording::ChunkPlace& place) {
  const auto* index = replay_.window.is_everything() ? nullptr : reader_.channel_index(place, *room_);
  if (index == nullptr || !lies_outside_window(*index)) return false;
  replay_.file_info.dropped.by_tracer += index->lost_spans;
  first_ordinals_.push_back(first_ordinals_.back() + index->spans);
  return true;
}

void ChannelReader::scan_chunk(size_t index) {
  const recording::ChunkPlace& place = replay_.contents.channel.chunks[index];
  uint64_t ordinal = first_ordinals_.back();
  if (const recording::Chunk* chunk = reader_.read_chunk(place, *room_)) {
    for_each_record(*chunk, [&](const recording::Record& record) {
      if (record.kind == RecordKind::kCounter) send_counter(record);
      if (record.kind == RecordKind::kTracerLoss)
        replay_.file_info.dropped.by_tracer += std::min(record.payload[0], recording::kMaxTracerLoss);
      if (record.kind != RecordKind::kTrackSpan) return;
      if (const auto span = decode(record, ++ordinal)) {
        note_span(*span, index);
      } else {
        ++replay_.file_info.dropped.by_tracer;
      }
    });
  } else {
    ++replay_.file_info.damaged_chunks;
    spans_in_bad_chunks_ += place.spans;
  }
  first_ordinals_.push_back(ordinal);
}

void ChannelReader::note_span(const ChannelSpan& span, size_t chunk) {
  if (span.end_ns < kept_from_ns_) {
    ++spans_too_old_;
    return;
  }
  if (const auto own = clocks_.find(span.record.clock); own != clocks_.end()) {
    clock_error_ns_ = std::max(
        {clock_error_ns_.value_or(0), own->second.error_ns(span.record.begin), own->second.error_ns(span.record.end)});
  }
  for (const uint32_t tid : {0U, span.record.tid}) {
    const auto ns = time_in_stream(span, tid);
    if (!ns) continue;
    std::vector<Start>& starts = starts_[tid];
    if (starts.empty() || starts.back().chunk != chunk) starts.push_back({*ns, chunk});
    starts.back().ns = std::min(starts.back().ns, *ns);
  }
}

void ChannelReader::send_counter(const recording::Record& record) {
  const auto value = recording::read_struct<recording::CounterRecord>(record.bytes());
  const std::string_view counter = replay_.names.detail(value.counter);
  const size_t end = counter.find('\0');
  if (const auto ns = to_ns(value.clock, value.time); ns && *ns >= kept_from_ns_ && end != std::string_view::npos) {
    replay_.sink.counter({counter.substr(0, end), counter.substr(end + 1), *ns, std::bit_cast<double>(value.value)});
    if (const auto bytes = std::bit_cast<double>(value.value);
        counter.substr(0, end) == "resident memory" && replay_.window.holds(*ns) && bytes >= 0 && bytes < 0x1p60) {
      replay_.file_info.last_resident_bytes = static_cast<uint64_t>(bytes);
    }
  }
}

std::vector<uint32_t> ChannelReader::tids() const {
  std::vector<uint32_t> tids;
  for (const auto& [tid, starts] : starts_) {
    if (tid != 0) tids.push_back(tid);
  }
  return tids;
}

ChannelReader::Stream::Stream(ChannelReader& channel, uint32_t tid) : channel_(channel), tid_(tid) {}

// At equal times, a call comes before the work that it launched, and a longer span before a shorter one.
bool ChannelReader::Stream::is_later(const ChannelSpan& a, const ChannelSpan& b) const {
  const auto order = [this](const ChannelSpan& span) {
    return std::tuple(tid_ == 0 ? span.begin_ns : span.launch_ns, !span.is_call(), -span.end_ns, span.launch_ns,
                      span.ordinal);
  };
  return order(a) > order(b);
}

int64_t ChannelReader::Stream::next_ns() {
  const auto first_ns = [this] { return heap_.empty() ? Window::kNoEnd : *time_in_stream(heap_.front(), tid_); };
  const std::vector<Start>& starts = channel_.starts_[tid_];
  while (chunks_read_ < starts.size() && starts[chunks_read_].ns <= first_ns()) {
    const size_t index = starts[chunks_read_++].chunk;
    const auto* chunk = channel_.reader_.read_chunk(channel_.replay_.contents.channel.chunks[index], *channel_.room_);
    if (chunk == nullptr) continue;
    uint64_t ordinal = channel_.first_ordinals_[index];
    for_each_record(*chunk, [&](const recording::Record& record) {
      auto span = record.kind == RecordKind::kTrackSpan ? channel_.decode(record, ++ordinal) : std::nullopt;
      if (!span || span->end_ns < channel_.kept_from_ns_ || !time_in_stream(*span, tid_)) return;
      heap_.push_back(std::move(*span));
      std::push_heap(heap_.begin(), heap_.end(), [this](const auto& a, const auto& b) { return is_later(a, b); });
    });
  }
  return first_ns();
}

ChannelSpan ChannelReader::Stream::take() {
  std::pop_heap(heap_.begin(), heap_.end(), [this](const auto& a, const auto& b) { return is_later(a, b); });
  ChannelSpan span = std::move(heap_.back());
  heap_.pop_back();
  return span;
}

}  // namespace opscope::trace

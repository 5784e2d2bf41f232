#include "hooks/device/events/reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <utility>

namespace opscope::hooks {
namespace {

constexpr size_t kMaxIdleStreams = 256;

// Events that are measured from different bases round differently. Overlaps up to this size are such errors, and are
// removed.
constexpr int64_t kEventRoundingNs = 1000;
bool is_just_before(int64_t ns, int64_t other_ns) { return ns < other_ns && ns + kEventRoundingNs >= other_ns; }

}  // namespace

void EventPair::write() const {
  if (!span) return;
  tracks::Span named = *span;
  named.name = name;
  tracks::write(named);
}

void EventReader::add(EventPair pair) {
  Stream& stream = streams_[pair.stream];
  if (stream.track == 0) {
    stream.track = tracks::stream_track(fmt::format("{} stream {}", clock_.device_name(), pair.stream),
                                        static_cast<uint8_t>(clock_.place().index), pair.stream);
  }
  stream.pairs.push_back(std::move(pair));
  ++waiting_;
}

std::vector<EventPair> EventReader::collect() {
  std::vector<EventPair> done;
  for (auto& [id, stream] : streams_) {
    for (; !stream.pairs.empty(); stream.pairs.pop_front(), --waiting_) {
      EventPair& pair = stream.pairs.front();
      const EventOutcome outcome = clock_.backend().query(clock_.place(), pair.has_end ? pair.end : pair.begin);
      if (outcome == EventOutcome::kNotYet) break;
      const Inner inner = take_inner(pair.serial);
      if (pair.wanted && outcome == EventOutcome::kDone) pair.span = read(pair, inner, stream);
      done.push_back(std::move(pair));
    }
  }
  if (streams_.size() > kMaxIdleStreams) std::erase_if(streams_, [](auto& one) { return one.second.pairs.empty(); });
  return done;
}

std::vector<EventPair> EventReader::give_up() {
  std::vector<EventPair> done;
  for (auto& [id, stream] : streams_) std::move(stream.pairs.begin(), stream.pairs.end(), std::back_inserter(done));
  streams_.clear();
  waiting_ = 0;
  return done;
}

EventReader::Inner EventReader::take_inner(uint64_t serial) {
  const auto node = inner_.extract(serial);
  return node ? node.mapped() : Inner{};
}

std::optional<tracks::Span> EventReader::read(const EventPair& pair, Inner inner, Stream& stream) {
  const std::optional<int64_t> begin = clock_.read(pair.begin);
  const std::optional<int64_t> end = clock_.read(pair.end);
  if (!begin || !end || *end < *begin) return std::nullopt;
  const int64_t begin_ns =
      std::min(is_just_before(*begin, stream.last_end_ns) ? stream.last_end_ns : *begin, inner.first_begin_ns);
  const int64_t end_ns = std::max(is_just_before(*end, stream.last_end_ns) ? stream.last_end_ns : *end, begin_ns);
  stream.last_end_ns = end_ns;
  if (pair.outer_serial != 0) {
    Inner& siblings = inner_[pair.outer_serial];
    siblings = {siblings.total_ns + end_ns - begin_ns, std::min(siblings.first_begin_ns, begin_ns)};
  }
  return tracks::Span{.kind = tracks::SpanKind::kDeviceOperator,
                      .track = stream.track,
                      .clock = clock_.id(),
                      .begin = begin_ns,
                      .end = end_ns,
                      .tid = pair.tid,
                      .launched = static_cast<int64_t>(pair.launched),
                      .inner_ns = std::min(inner.total_ns, end_ns - begin_ns)};
}

}  // namespace opscope::hooks

#include "trace/replay/channel/track_replay.hpp"

#include <algorithm>
#include <deque>

#include "trace/model/lanes.hpp"

namespace opscope::trace {
namespace {

constexpr int64_t kMaxShiftWithoutWarningNs = 1'000'000;

class TrackReplay {
 public:
  TrackReplay(Replay& replay, ChannelSpans& spans, recording::NameId id) : replay_(replay), spans_(spans) {
    const std::string_view bytes = replay.names.detail(id);
    const auto entry = recording::read_struct<recording::TrackEntry>(bytes);
    track_ = {
        replay.tracks++,
        0,
        0,
        bytes.size() >= sizeof entry ? std::string(bytes.substr(sizeof entry)) : fmt::format("(lost track {})", id),
        entry.kind == recording::TrackKind::kStream ? Track::Kind::kStream : Track::Kind::kOther,
        entry.device,
        entry.stream};
    replay.sink.track(track_);
  }

  // If a span's clock puts it before its launch, the span is moved to the launch. Spans that follow it closely move
  // too.
  void add(const ChannelSpan& recorded, bool has_launch) {
    end_until(recorded.begin_ns);
    auto span = spans_.open(recorded, has_launch);
    now_ns_ = std::max({now_ns_, recorded.begin_ns, recorded.launch_ns});
    span->end_ns += now_ns_ - std::exchange(span->begin_ns, now_ns_);
    if (!stack_.empty() && !nests(recorded)) return put_on_lane(*span);
    if (!stack_.empty()) span->end_ns = std::min(span->end_ns, stack_.back()->end_ns);
    spans_.begin(track_, *stack_.emplace_back(std::move(span)));
  }

  void end_until(int64_t recorded_ns) {
    for (; !stack_.empty() && stack_.back()->recorded_end_ns <= recorded_ns; stack_.pop_back()) {
      now_ns_ = std::max(now_ns_, stack_.back()->end_ns);
      spans_.end(track_, *stack_.back());
    }
  }

 private:
  // Only operators and custom spans contain others. A kernel that overlaps another kernel goes on an extra lane.
  bool nests(const ChannelSpan& span) const {
    const OpenChannelSpan& around = *stack_.back();
    const Category category = around.name->category;
    return (category == Category::kDeviceOperator || category == Category::kOther) &&
           stack_.size() < recording::kMaxDepth && span.end_ns <= around.recorded_end_ns && now_ns_ <= around.end_ns;
  }

  void put_on_lane(const OpenChannelSpan& span) {
    const uint32_t lane = lanes_.place(span.begin_ns, span.end_ns);
    if (lane == lane_tracks_.size()) {
      Track& track = lane_tracks_.emplace_back(track_);
      track.index = replay_.tracks++;
      track.lane = lane + 1;
      replay_.sink.track(track);
    }
    spans_.begin(lane_tracks_[lane], span);
    spans_.end(lane_tracks_[lane], span);
  }

  Replay& replay_;
  ChannelSpans& spans_;
  Track track_;
  std::deque<Track> lane_tracks_;
  Lanes lanes_;
  std::vector<std::unique_ptr<OpenChannelSpan>> stack_;
  int64_t now_ns_ = 0;
};

}  // namespace

void replay_tracks(Replay& replay, ChannelReader& channel, ChannelSpans& spans, const std::vector<bool>& launched) {
  std::map<recording::NameId, TrackReplay> tracks;
  int64_t largest_shift_ns = 0;
  for (ChannelReader::Stream stream(channel, 0); stream.next_ns() != Window::kNoEnd;) {
    const ChannelSpan span = stream.take();
    largest_shift_ns = std::max(largest_shift_ns, span.launch_ns - span.begin_ns);
    // The call that made a launch before the window may lie in a chunk that was skipped.
    const bool has_launch = (span.ordinal < launched.size() && launched[span.ordinal]) ||
                            (span.record.was_launched() && span.launch_ns < replay.window.from_ns);
    tracks.try_emplace(span.record.track, replay, spans, span.record.track).first->second.add(span, has_launch);
  }
  for (auto& [id, track] : tracks) track.end_until(Window::kNoEnd);
  if (largest_shift_ns > kMaxShiftWithoutWarningNs) {
    replay.file_info.warnings.push_back(
        fmt::format("a device's clock put work up to {} ms before its launch, and it was moved there; trust its "
                    "lengths, not its place",
                    largest_shift_ns / 1'000'000));
  }
}

}  // namespace opscope::trace

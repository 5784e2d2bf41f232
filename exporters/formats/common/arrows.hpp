// Pairs the two ends of each launch and flow of one process into arrows for a timeline viewer. Only arrows that a
// viewer can draw are passed on: both ends must be in the trace, and the arrow must not run backwards in time.
//
// A launch always arrives before its device work, so its arrow is drawn as soon as the work begins. The ends of a flow
// can arrive in any order, so they are collected, and are sorted and paired when the process is finished.
#pragma once

#include <bitset>
#include <functional>
#include <set>
#include <unordered_map>
#include <vector>

#include "base/file.hpp"
#include "base/interner.hpp"
#include "trace/model/events.hpp"

namespace opscope::exporters {

struct Arrow {
  struct Point {
    uint32_t track;  // The track's index.
    int64_t ns;
  };

  std::string_view name;
  uint64_t id;  // Starts at 1, and is unique across all processes.
  Point from;
  Point to;
};

class Arrows {
 public:
  static constexpr std::string_view kLaunchName = "ac2g";  // As in torch.profiler.

  // `draw` is called for each arrow. At most `max_held` flow ends are collected in memory before they spill to a
  // temporary file.
  explicit Arrows(std::function<void(const Arrow&)> draw, size_t max_held = 1 << 20)
      : draw_(std::move(draw)), max_held_(max_held) {}

  void launch(const trace::Track& track, const trace::Launch& launch);
  // Draws the arrow to a piece of device work that has just begun.
  void work(const trace::Track& track, const trace::Launch& launch, int64_t begin_ns);
  void flow(const trace::Track& track, const trace::Flow& flow);
  // Formats with end events call this when a span ends. An arrow is written after its span, so a viewer attaches it to
  // the span that is open at the arrow's time. The viewer would find no span for an arrow end that lies exactly at the
  // span's end, so such ends are dropped.
  void span_ended(const trace::Track& track, int64_t end_ns) {
    if (track.index < moments_.size() && moments_[track.index].ns == end_ns) [[unlikely]] {
      forget_moment(track.index);
    }
  }
  // Draws the arrows of the flows, and resets the state for the next process.
  void finish_process();

 private:
  // The set of launch ids that were seen. Ids come from counters and are dense, so paged bitsets take about one byte
  // per launch.
  static constexpr uint64_t kIdsPerPage = 512;
  using IdPages = std::unordered_map<uint64_t, std::bitset<kIdsPerPage>>;

  struct FlowEnd {
    uint64_t id;
    int64_t ns;
    uint32_t track;
    uint32_t name;
    bool arrives;
  };

  // A track's launches and flow ends at its latest timestamp. They are kept apart because span_ended() may drop them.
  struct Moment {
    int64_t ns = -1;
    std::vector<uint64_t> launches;
    std::vector<FlowEnd> flows;
  };

  Moment& moment_at(uint32_t track, int64_t ns);
  void keep_moment(Moment& moment);
  void forget_moment(uint32_t track);
  void draw(std::string_view name, Arrow::Point from, Arrow::Point to);
  void draw_flows(std::vector<FlowEnd>& ends);
  void draw_spilled_flows();
  void spill();

  std::function<void(const Arrow&)> draw_;
  size_t max_held_;
  uint64_t drawn_ = 0;

  std::vector<Moment> moments_;                                 // By track index.
  std::vector<IdPages> launched_;                               // By track index.
  std::unordered_map<uint32_t, std::set<uint32_t>> launchers_;  // By thread id, its tracks: one for each lane.
  Interner flow_names_;
  std::vector<FlowEnd> held_;
  File spill_;
  size_t spilled_ = 0;
};

}  // namespace opscope::exporters

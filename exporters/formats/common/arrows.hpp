// Joins the two ends of one process's launches and flows, and passes on only the arrows that a viewer can draw: those
// with both ends in the trace, which do not run backwards. Use it from one thread.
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
    uint32_t track;  // Its index.
    int64_t ns;
  };

  std::string_view name;
  uint64_t id;  // Counts from 1 through all processes.
  Point from;
  Point to;
};

class Arrows {
 public:
  static constexpr std::string_view kLaunchName = "ac2g";  // As in torch.profiler.

  // Beyond `most_held` ends of flows, they wait in a temporary file.
  explicit Arrows(std::function<void(const Arrow&)> draw, size_t max_held = 1 << 20)
      : draw_(std::move(draw)), max_held_(max_held) {}

  void launch(const trace::Track& track, const trace::Launch& launch);
  // Draws the arrow to a piece of device work that has just begun.
  void work(const trace::Track& track, const trace::Launch& launch, int64_t begin_ns);
  void flow(const trace::Track& track, const trace::Flow& flow);
  // An arrow's end is written later than its span, so a viewer finds that span by time. For formats with end events,
  // this forgets the ends that lie at the very moment when their span ended, as the viewer would not find it.
  void span_ended(const trace::Track& track, int64_t end_ns) {
    if (track.index < moments_.size() && moments_[track.index].ns == end_ns) [[unlikely]] {
      forget_moment(track.index);
    }
  }
  // Draws the flows, and forgets the process.
  void finish_process();

 private:
  // Ids come from counters, so pages of bits take a byte or so for each launch.
  static constexpr uint64_t kIdsPerPage = 512;
  using IdPages = std::unordered_map<uint64_t, std::bitset<kIdsPerPage>>;

  struct FlowEnd {
    uint64_t id;
    int64_t ns;
    uint32_t track;
    uint32_t name;
    bool arrives;
  };

  // The latest time at which a track had a launch or a flow, and those that it had then.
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
  std::unordered_map<uint32_t, std::set<uint32_t>> launchers_;  // Tracks by thread id, which lanes share.
  Interner flow_names_;
  std::vector<FlowEnd> held_;
  File spill_;
  size_t spilled_ = 0;
};

}  // namespace opscope::exporters

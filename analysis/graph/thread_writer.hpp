// Cuts one thread's time into pieces, and gives each sample to the place that it fell on.
//
// A sample stands for 10 ms, in which a thread may pass through hundreds of places. So a piece does not take the stack
// of the nearest sample. Each place collects the samples that fell on it, and all its pieces count as that mixture.
#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "analysis/graph/timeline.hpp"

namespace opscope::analysis {

class ThreadWriter {
 public:
  ThreadWriter(Timeline& timeline, const trace::Track& track, const trace::Window& steady);

  // The thread was at `place` until `ns`, and then came to a span's begin or end in `module`.
  void pass(int64_t ns, PlaceId place, TextId module);
  void note_end(TextId name, TextId module) { last_name_ = name, last_module_ = module; }
  // Call it before pass() at each span's begin. A pause between a forward and a backward pass is in no module.
  void note_direction(bool is_backward) {
    if (std::exchange(is_backward_, is_backward) != is_backward) last_module_ = 0;
  }
  void note_step_span() { tape_.has_step_spans = true; }
  void note_launch() { launches_ = true; }
  void note_request(const DeviceRequest& request) { request_ = request; }
  // Moves the tape to the timeline.
  void finish();

 private:
  PlaceId place_of_pause(PlaceId place, TextId next_module, int64_t length_ns);
  bool reaches_next_step(int64_t length_ns) const;
  void take_samples(PlaceId place, int64_t to_ns);
  void add(Piece piece);
  void flush(bool is_issuing);

  Timeline& timeline_;
  const trace::Window steady_;
  ThreadTape tape_;
  int64_t now_ns_;
  std::span<const trace::Sample> samples_;  // Those that end after now_ns_.
  int64_t next_sample_ns_ = 0;              // No sample needs to be looked at before this.
  TextId last_name_ = 0;
  TextId last_module_ = 0;
  bool is_backward_ = false;
  bool launches_ = false;
  std::optional<DeviceRequest> request_;
  // The pieces since the last launch, while the next launch may still follow quickly.
  std::vector<Piece> undecided_;
  int64_t since_launch_ns_ = 0;
};

}  // namespace opscope::analysis

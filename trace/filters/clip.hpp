// Passes on the part of one process's stream that lies in a window, with spans cut at its edges. Use it from one
// thread.
#pragma once

#include <set>
#include <vector>

#include "trace/model/events.hpp"

namespace opscope::trace {

class Clip : public Sink {
 public:
  Clip(Sink& next, const Window& window) : next_(next), window_(window) {}

  void begin(const Track& track, const Name& name, int64_t begin_ns, const Details& details) override;
  void end(const Track& track, const Span& span) override;
  void launch(const Track& track, const Launch& launch) override;
  void flow(const Track& track, const Flow& flow) override;
  void allocation(const Track& track, const Allocation& allocation) override;
  void instant(const Track& track, const Name& name, int64_t ns, const Details& details) override;
  void counter(const CounterValue& sample) override;
  void gap(const Track& track, const Gap& gap) override;
  void step(uint64_t number, int64_t begin_ns) override;

  // Replaces the report's counts with those of the window.
  void recount(FileInfo& file_info) const;

 private:
  struct State {
    bool announced = false;
    // Begun before the window. They are passed on if they reach it.
    std::vector<std::pair<const Name*, const Details*>> early;
    size_t late = 0;  // Begun after it.
  };

  State& state_of(const Track& track);
  void enter_window(const Track& track, State& state);
  // For something that happens at one moment: whether it is in the window, which the track has then entered.
  bool reaches(const Track& track, int64_t ns);

  Sink& next_;
  Window window_;
  std::vector<State> states_;
  uint64_t spans_ = 0;
  uint64_t cut_ = 0;
  std::set<uint32_t> tids_;
};

}  // namespace opscope::trace

// Passes on those of one process's events that lie in a window, and cuts spans at the window's edges.
#pragma once

#include <set>
#include <vector>

#include "trace/model/events.hpp"

namespace opscope::trace {

class Clip final : public Sink {
 public:
  Clip(Sink& next, const Window& window) : Clip(next, window, window.to_ns) {}
  // The window of the streams goes on until `device_to_ns`.
  Clip(Sink& next, const Window& window, int64_t device_to_ns)
      : next_(next), window_(window), device_to_ns_(device_to_ns) {}

  void process(const Process& process) override { next_.process(process); }
  // A track is announced only once it has something in the window.
  void track(const Track& /*track*/) override {}
  void begin(const Track& track, const Name& name, int64_t begin_ns, const Details& details) override;
  void end(const Track& track, const Span& span) override;
  void launch(const Track& track, const Launch& launch) override;
  void dependency(const Track& track, const Dependency& dependency) override;
  void flow(const Track& track, const Flow& flow) override;
  void allocation(const Track& track, const Allocation& allocation) override;
  void instant(const Track& track, const Name& name, int64_t ns, const Details& details) override;
  void counter(const CounterValue& value) override;
  void gap(const Track& track, const Gap& gap) override;
  void step(uint64_t number, int64_t begin_ns) override;
  // Totals have no times. Trace refuses a window for a recording that has them.
  void totals(const Totals& totals) override { next_.totals(totals); }

  // Replaces the counts of spans and threads with the counts for the window.
  void recount(FileInfo& file_info) const;

 private:
  struct State {
    bool announced = false;
    // Open spans that began before the window. Their begins are sent once it is known that they reach it.
    std::vector<std::pair<const Name*, const Details*>> early;
    size_t late = 0;  // The number of open spans that began after the window.
  };

  State& state_of(const Track& track);
  int64_t end_on(const Track& track) const {
    return track.kind == Track::Kind::kStream ? device_to_ns_ : window_.to_ns;
  }
  void enter_window(const Track& track, State& state);
  // Returns whether the window holds this moment. If so, it first sends what the track has held back.
  bool reaches(const Track& track, int64_t ns);

  Sink& next_;
  Window window_;
  int64_t device_to_ns_;
  std::vector<State> states_;
  uint64_t spans_ = 0;
  uint64_t cut_ = 0;
  std::set<uint32_t> tids_;
};

}  // namespace opscope::trace

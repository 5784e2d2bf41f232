// Passes on one process's events with their times corrected for the drift of that process's clock.
#pragma once

#include <cmath>
#include <deque>
#include <map>

#include "trace/model/events.hpp"

namespace opscope::trace {

// Stretches time from a fixed moment on. It keeps the order of any two times.
struct Stretch {
  int64_t from_ns = 0;
  double drift = 0;

  int64_t operator()(int64_t ns) const { return ns + std::llround(since(ns) * drift); }
  // Returns the window that would be stretched into the given one, widened a little to allow for rounding.
  Window undo(const Window& window) const;

 private:
  double since(int64_t ns) const { return static_cast<double>(ns) - static_cast<double>(from_ns); }
};

class Retime final : public Sink {
 public:
  Retime(Sink& next, Stretch stretch) : next_(next), stretch_(stretch) {}

  void process(const Process& process) override { next_.process(process); }
  void track(const Track& track) override { next_.track(track); }
  void begin(const Track& track, const Name& name, int64_t begin_ns, const Details& details) override;
  void end(const Track& track, const Span& span) override;
  void launch(const Track& track, const Launch& launch) override { next_.launch(track, moved(launch)); }
  void dependency(const Track& track, const Dependency& given) override { next_.dependency(track, moved(given)); }
  void flow(const Track& track, const Flow& flow) override { next_.flow(track, moved(flow)); }
  void allocation(const Track& track, const Allocation& given) override { next_.allocation(track, moved(given)); }
  void instant(const Track& track, const Name& name, int64_t ns, const Details& details) override {
    next_.instant(track, name, stretch_(ns), details);
  }
  void counter(const CounterValue& value) override { next_.counter(moved(value)); }
  void gap(const Track& track, const Gap& gap) override {
    next_.gap(track, {stretch_(gap.begin_ns), stretch_(gap.end_ns)});
  }
  void step(uint64_t number, int64_t begin_ns) override { next_.step(number, stretch_(begin_ns)); }
  void totals(const Totals& totals) override { next_.totals(totals); }

 private:
  // A copy of the details of an open span of device work, because the time of its launch needs correcting too.
  struct Launched {
    Details details;
    Launch launch;
  };

  template <typename Moment>
  Moment moved(Moment moment) const {
    moment.ns = stretch_(moment.ns);
    return moment;
  }

  Sink& next_;
  Stretch stretch_;
  std::map<uint32_t, std::deque<Launched>> launched_;  // By track.
};

}  // namespace opscope::trace

// Passes on one process's stream with the drift of its clock taken out. Use it from one thread.
#pragma once

#include <cmath>
#include <deque>
#include <map>

#include "trace/filters/filter.hpp"

namespace opscope::trace {

// Stretches time from a fixed moment on. It keeps the order of any two times.
struct Stretch {
  int64_t from_ns = 0;
  double drift = 0;

  int64_t operator()(int64_t ns) const { return ns + std::llround(since(ns) * drift); }
  // A little wider than the window that this would stretch into the given one.
  Window undo(const Window& window) const;

 private:
  double since(int64_t ns) const { return static_cast<double>(ns) - static_cast<double>(from_ns); }
};

class Retime : public Relay {
 public:
  Retime(Sink& next, Stretch stretch) : Relay(next), stretch_(stretch) {}

  void begin(const Track& track, const Name& name, int64_t begin_ns, const Details& details) override;
  void end(const Track& track, const Span& span) override;
  void launch(const Track& track, const Launch& launch) override { Relay::launch(track, moved(launch)); }
  void flow(const Track& track, const Flow& flow) override { Relay::flow(track, moved(flow)); }
  void allocation(const Track& track, const Allocation& given) override { Relay::allocation(track, moved(given)); }
  void instant(const Track& track, const Name& name, int64_t ns, const Details& details) override {
    Relay::instant(track, name, stretch_(ns), details);
  }
  void counter(const CounterValue& sample) override { Relay::counter(moved(sample)); }
  void gap(const Track& track, const Gap& gap) override {
    Relay::gap(track, {stretch_(gap.begin_ns), stretch_(gap.end_ns)});
  }
  void step(uint64_t number, int64_t begin_ns) override { Relay::step(number, stretch_(begin_ns)); }

 private:
  // The details of an open span that was launched, which hold a time of their own.
  struct Launched {
    Details details;
    Launch launch;
  };

  template <typename Moment>
  Moment moved(Moment moment) const {
    moment.ns = stretch_(moment.ns);
    return moment;
  }

  Stretch stretch_;
  std::map<uint32_t, std::deque<Launched>> launched_;  // By track.
};

}  // namespace opscope::trace

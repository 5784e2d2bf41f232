// Sends every event to several sinks, so that they can share one read.
#pragma once

#include <utility>
#include <vector>

#include "trace/model/events.hpp"

namespace opscope::trace {

class Tee final : public Sink {
 public:
  explicit Tee(std::vector<Sink*> sinks) : sinks_(std::move(sinks)) {}

  void process(const Process& process) override { send(&Sink::process, process); }
  void track(const Track& track) override { send(&Sink::track, track); }
  void begin(const Track& track, const Name& name, int64_t begin_ns, const Details& details) override {
    send(&Sink::begin, track, name, begin_ns, details);
  }
  void end(const Track& track, const Span& span) override { send(&Sink::end, track, span); }
  void launch(const Track& track, const Launch& launch) override { send(&Sink::launch, track, launch); }
  void dependency(const Track& track, const Dependency& given) override { send(&Sink::dependency, track, given); }
  void flow(const Track& track, const Flow& flow) override { send(&Sink::flow, track, flow); }
  void allocation(const Track& track, const Allocation& given) override { send(&Sink::allocation, track, given); }
  void instant(const Track& track, const Name& name, int64_t ns, const Details& details) override {
    send(&Sink::instant, track, name, ns, details);
  }
  void counter(const CounterValue& value) override { send(&Sink::counter, value); }
  void gap(const Track& track, const Gap& gap) override { send(&Sink::gap, track, gap); }
  void step(uint64_t number, int64_t begin_ns) override { send(&Sink::step, number, begin_ns); }
  void totals(const Totals& totals) override { send(&Sink::totals, totals); }

 private:
  template <typename Method, typename... Arguments>
  void send(Method method, const Arguments&... arguments) {
    for (Sink* sink : sinks_) (sink->*method)(arguments...);
  }

  std::vector<Sink*> sinks_;
};

}  // namespace opscope::trace

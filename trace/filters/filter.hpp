// A sink that passes everything on, for those that change or watch only a part of a stream. Use it from one thread.
#pragma once

#include "trace/model/events.hpp"

namespace opscope::trace {

class Relay : public Sink {
 public:
  explicit Relay(Sink& next) : next_(next) {}

  void process(const Process& process) override { next_.process(process); }
  void track(const Track& track) override { next_.track(track); }
  void begin(const Track& track, const Name& name, int64_t begin_ns, const Details& details) override {
    next_.begin(track, name, begin_ns, details);
  }
  void end(const Track& track, const Span& span) override { next_.end(track, span); }
  void launch(const Track& track, const Launch& launch) override { next_.launch(track, launch); }
  void flow(const Track& track, const Flow& flow) override { next_.flow(track, flow); }
  void allocation(const Track& track, const Allocation& allocation) override { next_.allocation(track, allocation); }
  void instant(const Track& track, const Name& name, int64_t ns, const Details& details) override {
    next_.instant(track, name, ns, details);
  }
  void counter(const CounterValue& sample) override { next_.counter(sample); }
  void gap(const Track& track, const Gap& gap) override { next_.gap(track, gap); }
  void step(uint64_t number, int64_t begin_ns) override { next_.step(number, begin_ns); }
  void totals(const Totals& totals) override { next_.totals(totals); }

 private:
  Sink& next_;
};

}  // namespace opscope::trace

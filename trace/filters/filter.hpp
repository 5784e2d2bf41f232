// The base of a sink that watches or adds some events, and passes every event on to the next sink.
//
// A filter that must treat every event, such as Clip or Retime, implements Sink directly. Otherwise a new kind of event
// would pass through it untreated.
#pragma once

#include "trace/model/events.hpp"

namespace opscope::trace {

class Filter : public Sink {
 public:
  explicit Filter(Sink& next) : next_(next) {}

  void process(const Process& process) override { next_.process(process); }
  void track(const Track& track) override { next_.track(track); }
  void begin(const Track& track, const Name& name, int64_t begin_ns, const Details& details) override {
    next_.begin(track, name, begin_ns, details);
  }
  void end(const Track& track, const Span& span) override { next_.end(track, span); }
  void launch(const Track& track, const Launch& launch) override { next_.launch(track, launch); }
  void dependency(const Track& track, const Dependency& dependency) override { next_.dependency(track, dependency); }
  void flow(const Track& track, const Flow& flow) override { next_.flow(track, flow); }
  void allocation(const Track& track, const Allocation& allocation) override { next_.allocation(track, allocation); }
  void instant(const Track& track, const Name& name, int64_t ns, const Details& details) override {
    next_.instant(track, name, ns, details);
  }
  void counter(const CounterValue& value) override { next_.counter(value); }
  void gap(const Track& track, const Gap& gap) override { next_.gap(track, gap); }
  void step(uint64_t number, int64_t begin_ns) override { next_.step(number, begin_ns); }
  void totals(const Totals& totals) override { next_.totals(totals); }

 private:
  Sink& next_;
};

}  // namespace opscope::trace

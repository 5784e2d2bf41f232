// Passes on only the spans that belong to some steps. It drops the device work that other steps launched and, if calls
// overlap, what the threads did for other calls. A Clip after it cuts off the time before and after the steps.
#pragma once

#include <vector>

#include "trace/filters/filter.hpp"
#include "trace/model/steps.hpp"

namespace opscope::trace {

class OwnWork final : public Filter {
 public:
  OwnWork(Sink& next, const Steps& steps) : Filter(next), steps_(steps) {}

  void track(const Track& track) override;
  void begin(const Track& track, const Name& name, int64_t begin_ns, const Details& details) override;
  void end(const Track& track, const Span& span) override;
  void launch(const Track& track, const Launch& launch) override;
  void dependency(const Track& track, const Dependency& dependency) override;
  void flow(const Track& track, const Flow& flow) override;

 private:
  bool is_own(const Track& track, const Name& name, int64_t begin_ns, const Details& details) const;
  bool is_passing(const Track& track) const { return passed_[track.index].empty() || passed_[track.index].back(); }

  const Steps& steps_;
  std::vector<std::vector<bool>> passed_;  // For each track's open spans.
};

}  // namespace opscope::trace

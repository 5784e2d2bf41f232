// Gives each step the device work that it launched, and its begin and end by the clock.
//
// While the host runs ahead of a device, the host's own time in a step says only how fast it queues work. So a step
// begins by the clock when the previous one's work has finished. Work on a side stream, such as a prefetch, may go on
// for much longer, so the step also begins as soon as the stream that has most of its launches starts on it.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "trace/model/events.hpp"
#include "trace/model/steps.hpp"

namespace opscope::trace {

class DeviceTimes {
 public:
  // Call it for each piece of device work that lies in no other.
  void add(const Track& track, const Span& work, Steps& steps);
  void finish(Steps& steps);

 private:
  struct Share {
    size_t step;
    uint64_t ns;
  };
  struct Run {
    size_t step;
    int64_t begin_ns;
    uint64_t launches;
  };
  struct Stream {
    uint64_t launches = 0;
    std::vector<Run> runs;        // Of consecutive work of one step.
    std::vector<Share> unlinked;  // Until the first launch: the work that began in each step.
    int64_t earlier_end_ns = 0;   // The end of the work that was launched before the first step.
  };

  std::map<std::pair<uint32_t, int64_t>, Stream> streams_;
};

}  // namespace opscope::trace

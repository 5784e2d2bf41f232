// Works out the self time of scopes that lie on a thread's extra lanes.
//
// Such a scope does not nest with the thread's other spans, so they are not its children, and their time would count
// twice. It gets only the time in which the thread was in no other span. Of several such scopes, the latest gets it.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "base/interval_set.hpp"
#include "trace/model/events.hpp"

namespace opscope::analysis {

// opscope's span around a collective, such as "all_reduce (gloo)", repeats the time of the backend's own span.
[[gnu::noinline]] bool is_own_collective_span(const trace::Span& span);

class LaneTimes {
 public:
  struct Call {
    trace::Window time;
    size_t row;
  };

  static bool is_beside_thread(const trace::Track& track, const trace::Name& name) {
    return track.lane > 0 && track.kind == trace::Track::Kind::kThread &&
           (name.category == trace::Category::kScope || name.category == trace::Category::kPython);
  }

  void add_track(const trace::Track& track);
  bool is_needed() const { return !threads_.empty(); }
  // Takes every span at its end. Returns true if the span has no self time but what finish() gives to its row.
  [[gnu::noinline]] bool add_span(const trace::Track& track, const trace::Span& span, uint32_t depth, size_t row);
  // Gives out each piece of self time, and forgets the process.
  void finish(const std::function<void(uint32_t tid, const Call& call, uint64_t ns)>& give);

 private:
  struct Thread {
    std::vector<Call> calls;
    IntervalSet busy;
  };

  std::map<uint32_t, Thread> threads_;  // Only those with extra lanes.
};

}  // namespace opscope::analysis

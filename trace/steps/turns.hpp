// Works out which of several overlapping calls each thread worked for.
//
// A call that has a thread to itself owns that thread. If calls share a thread, as asyncio's tasks do, or hand work to
// other threads, the recording says at each switch which scope a thread now works for.
#pragma once

#include <map>
#include <unordered_map>

#include "trace/steps/repeats.hpp"

namespace opscope::trace {

class TurnFinder {
 public:
  void add_scope(uint64_t key, uint64_t outer_key) { outer_keys_[key] = outer_key; }
  void add_switch(uint32_t tid, int64_t ns, uint64_t key) { switches_[tid].emplace_back(ns, key); }

  // Fills in the turns. Step n is calls[n].
  void finish(const std::vector<Repeat>& calls, Steps& steps) const;

 private:
  std::unordered_map<uint64_t, uint64_t> outer_keys_;
  std::map<uint32_t, std::vector<std::pair<int64_t, uint64_t>>> switches_;  // By thread: the time and the scope's key.
};

}  // namespace opscope::trace

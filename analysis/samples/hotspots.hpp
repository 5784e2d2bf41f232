// Adds up sampled time by the function that is to blame, and describes the result in words.
#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "analysis/samples/blame.hpp"
#include "analysis/wording.hpp"

namespace opscope::analysis {

// A part of a sample.
struct SampledTime {
  StackId stack = 0;
  trace::ThreadState state = trace::ThreadState::kUnknown;
  int64_t ns = 0;
};

// Returns the sample's time outside its wait for a core.
inline SampledTime own_time_of(const trace::Sample& sample) {
  return {sample.stack, sample.state, sample.length_ns() - sample.core_wait_ns};
}

// The time of one function. Each other field describes the largest part of that time.
struct Hotspot {
  StackId frame = 0;  // Has the function and its costliest line.
  CodeLocation where;
  uint64_t ns = 0;
  uint64_t line_ns = 0;
  trace::ThreadState state = trace::ThreadState::kUnknown;
  uint64_t state_ns = 0;
  std::string call;  // The library function beneath it, as in "JSONEncoder.encode (encoder.py)". May be empty.
  uint64_t call_ns = 0;
  std::string caller;  // The user's function that called it. May be empty.

  // Changes `ns`, and the other times in proportion.
  void scale_to(uint64_t new_ns);

  // As in "slow_metrics (train.py:27)".
  std::string name() const { return describe(where); }
  // As in "slow_metrics (train.py:27), running in dumps (json/__init__.py)". Leaves out what is unknown or minor.
  std::string text() const;
  // The second half of text(), which may be empty.
  std::string doing() const;
};

class HotspotTally {
 public:
  explicit HotspotTally(const Blamer& blamer) : blamer_(blamer) {}

  void add(const SampledTime& time) { add(blamer_.blame(time.stack), time); }
  void add(Blame blame, const SampledTime& time);

  // Includes the time of samples without a stack.
  uint64_t total_ns() const { return total_ns_; }
  // Returns every function, the largest first.
  std::vector<Hotspot> hotspots() const;

 private:
  struct Sums {
    uint64_t ns = 0;
    std::map<StackId, uint64_t> frames_ns;
    std::map<uint32_t, uint64_t> calls_ns;  // By function.
    std::array<uint64_t, trace::kThreadStates> states_ns{};
  };

  Hotspot hotspot_of(const Sums& sums) const;

  const Blamer& blamer_;
  std::map<uint32_t, Sums> by_function_;
  uint64_t total_ns_ = 0;
};

// Returns "f (a.py:1) 40%, g (a.py:7) 12%" for the first few. The shares are of `total_ns`.
std::string list_hotspots(const std::vector<Hotspot>& hotspots, uint64_t total_ns);

}  // namespace opscope::analysis

// Joins the ranks of a replay at their collectives.
//
// All ranks leave a collective at about the same moment. So the rank that spent the least time in it came last, that
// time is the transfer, and the others waited for the rest. This needs no common clock.
#pragma once

#include <algorithm>
#include <limits>
#include <unordered_map>
#include <vector>

#include "analysis/graph/path_log.hpp"

namespace opscope::analysis {

class Meetings {
 public:
  struct Outcome {
    int64_t transfer_ns = std::numeric_limits<int64_t>::max();
    double lateness_ns = std::numeric_limits<double>::lowest();  // The largest shift of an arrival, minus its length.
    NodeId last{};

    // The moment at which the last rank came, for a rank that left at `end_ns`.
    Moment start_for(int64_t end_ns) const {
      return {end_ns - transfer_ns, static_cast<double>(end_ns) + lateness_ns, last};
    }
  };

  void expect(uint64_t key) { ++meetings_[key].expected; }

  // With `is_ignored`, the others do not wait for this rank.
  void arrive(uint64_t key, const Moment& begin, int64_t length_ns, bool is_ignored) {
    Meeting& meeting = meetings_[key];
    ++meeting.arrived;
    Outcome& outcome = meeting.outcome;
    outcome.transfer_ns = std::min(outcome.transfer_ns, length_ns);
    const double lateness_ns = begin.shift_ns() - static_cast<double>(length_ns);
    if (is_ignored || lateness_ns <= outcome.lateness_ns) return;
    outcome.lateness_ns = lateness_ns;
    outcome.last = begin.node;
  }

  bool is_complete(uint64_t key) const { return meetings_.at(key).arrived >= meetings_.at(key).expected; }
  // Stops waiting for the ranks that have not come, as when their traces disagree about the order of collectives.
  void give_up(uint64_t key) { meetings_.at(key).expected = 0; }
  const Outcome& outcome_of(uint64_t key) const { return meetings_.at(key).outcome; }

 private:
  struct Meeting {
    uint32_t expected = 0;
    uint32_t arrived = 0;
    Outcome outcome{};
  };

  std::unordered_map<uint64_t, Meeting> meetings_;
};

}  // namespace opscope::analysis

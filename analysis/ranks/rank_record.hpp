// The facts about one rank that the findings about distributed jobs need. Different threads may read different ranks at
// once.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "analysis/finding.hpp"
#include "trace/ranks/collective_log.hpp"
#include "trace/trace.hpp"

namespace opscope::analysis {

// The part of a collective call after the rank's earlier calls had ended. Overlapping calls thus count each wait once.
struct Blocked {
  int64_t from_ns = 0;
  float idle_ns = 0;  // The time in that part during which the rank computed nothing.
};

struct RankRecord {
  enum class Ending : uint8_t {
    kUnknown,  // The rank's last records are lost, or lie outside the selection.
    kStopped,
    kRunning,  // A snapshot that was asked for, or a recording that is being written.
    kHung,
    kKilled,
    kFailed,
  };

  size_t process = 0;
  uint32_t rank = 0;
  uint32_t world_size = 0;
  trace::CollectiveLog log;
  std::vector<Blocked> blocked;  // One for each of log.calls.

  int64_t start_up_end_ns = 0;

  Ending ending = Ending::kUnknown;
  int64_t end_ns = 0;
  int64_t last_operator_ns = 0;  // When the last operator began.
  std::string last_doing;        // As in "was in forward > aten::mm".
};

// The ranks of one attempt (one start of a job that may be restarted), in order.
using Ranks = std::span<const RankRecord* const>;

// Reads the process into `sink` as Trace::read_with_steps() does, and also fills in the record.
trace::FileInfo read_rank(trace::Trace& trace, size_t process, trace::Sink& sink, const trace::Progress& progress,
                          trace::Steps& steps, RankRecord& record);

// One rank's part in a process group.
struct Member {
  const RankRecord* record;
  uint16_t group;

  std::span<const trace::CollectiveCall> calls() const { return record->log.calls_of(group); }
};

// Returns the members of each process group that any rank used.
std::vector<std::vector<Member>> members_by_group(Ranks ranks);

// docs/ranks.md gives the rules of these two findings.
void find_stragglers(trace::Trace& trace, Ranks ranks, std::vector<Finding>& findings);
void find_hangs(Ranks ranks, std::vector<Finding>& findings);

}  // namespace opscope::analysis

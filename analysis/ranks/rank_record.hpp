// What is kept of one rank after reading it. Different threads may read different ranks at once.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "analysis/finding.hpp"
#include "trace/ranks/collective_log.hpp"
#include "trace/trace.hpp"

namespace opscope::analysis {

// The part of a call that follows the rank's earlier calls.
struct Blocked {
  int64_t from_ns = 0;
  float idle_ns = 0;  // With no compute beside it.
};

struct RankRecord {
  enum class Ending : uint8_t {
    kUnknown,  // Its last records are lost, or lie outside the selection.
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
  std::vector<Blocked> blocked;  // For each call.

  uint64_t communication_ns = 0;
  uint64_t overlapped_ns = 0;

  Ending ending = Ending::kUnknown;
  int64_t end_ns = 0;
  int64_t last_operator_ns = 0;  // When the latest one began.
  std::string last_doing;        // As in "was in forward > aten::mm".
};

// The ranks of one attempt, in order.
using Ranks = std::span<const RankRecord* const>;

// Trace::read_one(), which also fills in the record.
trace::FileInfo read_rank(trace::Trace& trace, size_t process, trace::Sink& sink, const trace::Progress& progress,
                          RankRecord& record);

// One rank's part in a process group.
struct Member {
  const RankRecord* record;
  uint16_t group;

  std::span<const trace::CollectiveCall> calls() const { return record->log.calls_of(group); }
};

// The members of each group that some rank used.
std::vector<std::vector<Member>> members_by_group(Ranks ranks);

// docs/ranks.md gives the rules of these two.
void find_stragglers(trace::Trace& trace, Ranks ranks, std::vector<Finding>& findings);
void find_hangs(Ranks ranks, std::vector<Finding>& findings);

}  // namespace opscope::analysis
